"""Stream a Gymnasium environment to a horde. Needs the `gym` extra."""

from hordeclient.gym.spaces import make_spec
from hordeclient.gym.wrapper import HordeWrapper

__all__ = ["HordeWrapper", "make_spec"]
