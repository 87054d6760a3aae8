"""Questions spread over Ray actors, behind the interface of one `Learner`."""

from importlib.util import find_spec

from horde.errors import InvalidInput

if find_spec("ray") is None:
    raise InvalidInput('ray: Ray is not installed; in Horde\'s folder, run pip install ".[ray]"')

from horde.shards.shards import Shards

__all__ = ["Shards"]
