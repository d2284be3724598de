"""Progress bars and remarks, on standard error and only when asked for."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 30


@dataclass(frozen=True)
class Progress:
    visible: bool = False

    def say(self, text: str) -> None:
        if self.visible:
            Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True).print(printable(text))

    def track(self, items: Iterable[Item], task: str, total: int | None = None) -> Iterator[Item]:
        console = Console(stderr=True)
        if not self.visible:
            yield from items
        elif console.is_terminal:
            columns = TextColumn(task, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
            with Bars(*columns, console=console, transient=True, redirect_stdout=_prints_to_terminal()) as bars:
                yield from bars.track(items, total=total)
        else:
            yield from self._as_lines(items, task, total)

    def _as_lines(self, items: Iterable[Item], task: str, total: int | None) -> Iterator[Item]:
        start = reported = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) - reported > _SECONDS_BETWEEN_LINES:
                reported = now
                remaining = (
                    f" of {total}, about {duration((now - start) * (total - done) / done)} left" if total else ""
                )
                self.say(f"{task}: {done}{remaining}")


def _prints_to_terminal() -> bool:
    return Console().file.isatty()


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
