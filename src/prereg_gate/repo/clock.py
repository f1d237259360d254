"""The time, which evidence carries only as a hint: anyone can set a clock, so order comes from git's ancestry."""

from datetime import UTC, datetime


def now() -> str:
    """Returns the time in UTC, to the millisecond, in the form `2025-01-31T12:00:00.000Z`."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
