"""A bounded memory of frames, and what is learned from it now and then, on another thread."""
