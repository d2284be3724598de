"""Numbers, lists and users' text, as they appear in messages and pages."""

from collections.abc import Iterable


def flag(unknown_reason: str | None) -> str:
    return f"unknown: {unknown_reason.replace('_', ' ')}" if unknown_reason else ""


def place(path: object, box: Iterable[float] | None = None) -> str:
    """A photo, or one box of it."""
    return f"{path} at {','.join(f'{edge:.0f}' for edge in box)}" if box else str(path)


def percent(share: float | None, digits: int = 0) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def confidence(share: float) -> str:
    """No finite set of photos supports certainty, so rounding must not print it."""
    return percent(min(share, 0.99))


def points(change: float | None) -> str:
    return "" if change is None else f"{round(100 * change, 1) + 0.0:+.1f}"


def span(interval: tuple[float, float] | None) -> str:
    return "-" if interval is None else f"{100 * interval[0]:.0f}-{interval[1]:.0%}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a file's name can't drive the terminal."""
    return "".join(
        char if char.isprintable() or (char.isspace() and char > "\x9f") else ascii(char)[1:-1] for char in text
    )


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of a list, for a message."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
