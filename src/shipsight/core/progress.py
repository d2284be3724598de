"""Progress bars and remarks, on standard error and only when asked for."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from shipsight.core.words import duration, printable

_SECONDS_BETWEEN_LINES = 30


@dataclass(frozen=True)
class Progress:
    visible: bool = False

    def say(self, text: str) -> None:
        if self.visible:
            Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True).print(printable(text))

    def track[Item](self, items: Iterable[Item], task: str, total: int | None = None) -> Iterator[Item]:
        console = Console(stderr=True)
        if not self.visible:
            yield from items
        elif console.is_terminal:
            columns = TextColumn(task, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
            with Bars(*columns, console=console, transient=True, redirect_stdout=_prints_to_terminal()) as bars:
                yield from bars.track(items, total=total)
        else:
            yield from self._as_lines(items, task, total)

    def _as_lines[Item](self, items: Iterable[Item], task: str, total: int | None) -> Iterator[Item]:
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
