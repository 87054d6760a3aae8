"""The data folder: a log of frames and questions in SQLite, and checkpoints beside it."""

from horde.store.export import recorded_frames

__all__ = ["recorded_frames"]
