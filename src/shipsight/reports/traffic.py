"""Counts of crossings, arranged for a chart with one direction above its axis and the other below."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

# Okabe and Ito's, which colour-blind eyes tell apart. Rarer classes share the last.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#9aa5b0")


class Total(NamedTuple):
    period: str
    line: str
    direction: str
    label: str
    vessels: int


@dataclass(frozen=True)
class Chart:
    line: str
    periods: list[str]
    colours: dict[str, str]  # by class, the commonest first
    bars: dict[str, dict[str, Counter[str]]]  # by direction, period and class

    @property
    def tallest(self) -> int:
        return max(bar.total() for bars in self.bars.values() for bar in bars.values())

    def has(self, label: str) -> bool:
        return any(self.total(direction, label) for direction in self.bars)

    def total(self, direction: str, label: str | None = None) -> int:
        return sum(bar[label] if label else bar.total() for bar in self.bars[direction].values())


def charts_of(totals: list[Total], periods: list[str]) -> list[Chart]:
    """One for each line. A class has the same colour in all."""
    commonest: Counter[str] = Counter()
    lines: dict[str, dict[str, dict[str, Counter[str]]]] = defaultdict(
        lambda: defaultdict(lambda: {period: Counter() for period in periods})
    )
    for total in totals:
        commonest[total.label] += total.vessels
        if total.period in periods:
            lines[total.line][total.direction][total.period][total.label] += total.vessels
    colours = {label: _COLOURS[min(at, len(_COLOURS) - 1)] for at, (label, _) in enumerate(commonest.most_common())}
    return [Chart(line, periods, colours, dict(sorted(bars.items()))) for line, bars in sorted(lines.items())]
