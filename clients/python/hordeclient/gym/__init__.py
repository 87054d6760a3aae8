"""Stream a Gymnasium environment to a horde. Needs the `gym` extra."""

from hordeclient.gym.spaces import make_spec
from hordeclient.gym.vector import HordeVectorWrapper
from hordeclient.gym.wrapper import HordeWrapper

__all__ = ["HordeVectorWrapper", "HordeWrapper", "make_spec"]
