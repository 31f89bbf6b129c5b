"""Figures as a committee reads them."""

from collections.abc import Callable, Sequence

NONE = "–"


def percent(share: float | None) -> str:
    if share is None:
        return NONE
    return f"{share:.0%}" if share >= 0.0995 or share == 0 else f"{100 * share:.2g}%" if share >= 1e-5 else "<0.001%"


def decimal(value: float | None) -> str:
    return NONE if value is None else f"{value:.2f}".replace("-0.00", "0.00").replace("-", "\u2212")


def amount(value: float | None) -> str:
    return (
        NONE
        if value is None
        else f"{value:,.0f}"
        if abs(value) >= 100
        else f"{value:.3g}"
        if abs(value) >= 10
        else f"{value:.2g}"
    )


def between(interval: Sequence[float] | None, style: Callable[[float], str] = decimal) -> str:
    return f"{style(interval[0])} to {style(interval[1])}" if interval else "no interval"


def span(hours: float) -> str:
    value, unit = (hours, "hour") if hours <= 72 else (hours / 24, "day") if hours < 8700 else (hours / 8766, "year")
    return f"{amount(value)} {unit}{'' if amount(value) == '1' else 's'}"
