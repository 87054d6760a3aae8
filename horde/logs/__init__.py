"""Recordings: reading them as frames, drafting a spec for them, replaying and exporting them."""
