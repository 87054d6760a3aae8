"""Telling a date from a count of seconds, since a frame's `time` may be either."""


def is_date(time: float) -> bool:
    """Seconds since 1970 are surely a date from 2001 on."""
    return 1e9 <= time < 1e10
