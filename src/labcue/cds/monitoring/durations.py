"""A length of time in a few characters."""

from datetime import timedelta


def span(time: timedelta) -> str:
    minutes = max(0, int(time.total_seconds() // 60))
    return (
        f"{minutes} min" if minutes < 120 else f"{minutes // 60} h" if minutes < 72 * 60 else f"{minutes // 1440} days"
    )
