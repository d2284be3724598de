"""Crossings by class and direction, and their totals by hour and day in this machine's time zone."""

from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

from shipsight.core.outputs import write_whole
from shipsight.data.sheets import csv_bytes
from shipsight.reports.pages import render
from shipsight.reports.traffic import Total, charts_of
from shipsight.video.bookmark import Bookmark
from shipsight.video.database import Database
from shipsight.video.events import Event

_HOUR, _DAY = "%Y-%m-%d %H:00", "%Y-%m-%d"
_UNDATED = "video hour "
_CHARTED_HOURS, _CHARTED_DAYS = 48, 31


def hour_of(start: float | None, seconds: float) -> str:
    if start is None:
        return f"{_UNDATED}{seconds // 3600 + 1:03.0f}"
    return datetime.fromtimestamp(start + seconds).strftime(_HOUR)


def day_of(hour: str) -> str:
    return "undated" if hour.startswith(_UNDATED) else hour[:10]


class Counts:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder

    def add(self, event: Event, mark: Bookmark) -> None:
        self._database.run(
            "INSERT INTO crossings VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(event.track, event.counted_as, event.line, event.direction, hour_of(mark.start, event.seconds)),
            *(mark.recording, mark.origin + (mark.position or 0), mark.run),
        )

    def rename(self, track: int, label: str) -> None:
        self._database.run("UPDATE crossings SET label = ? WHERE track = ?", label, track)

    def supersede(self, mark: Bookmark, line: str, since: float) -> None:
        """A part of a recording that is watched again is not counted twice."""
        self._database.run(
            "DELETE FROM crossings WHERE recording = ? AND place BETWEEN ? AND ? AND line = ? AND run != ?",
            *(mark.recording, mark.origin + since, mark.origin + (mark.position or 0), line, mark.run),
        )

    def by_hour(self, day: str = "") -> list[Total]:
        query = """
            SELECT hour, line, direction, label, count(*) FROM crossings WHERE hour BETWEEN ? AND ?
            GROUP BY hour, line, direction, label ORDER BY hour, line, direction, label
        """
        return list(map(Total._make, self._database.run(query, day, f"{day}~")))

    def write(self, camera: str) -> None:
        """The tables are remade each time, so one that a spreadsheet has changed or locked loses nothing."""
        hours = self.by_hour()
        days = summed([total._replace(period=day_of(total.period)) for total in hours])
        charts = {
            "By hour": charts_of(hours, _latest(hours, _HOUR, timedelta(hours=1), _CHARTED_HOURS)),
            "By day": charts_of(days, _latest(days, _DAY, timedelta(days=1), _CHARTED_DAYS)),
        }
        write_whole(self._folder / "counts.html", render("counts", camera=camera, sections=charts), durable=False)
        for name, period, totals in (("counts.csv", "hour", hours), ("counts-by-day.csv", "day", days)):
            write_whole(self._folder / name, csv_bytes([(period, *Total._fields[1:]), *totals]), durable=False)


def summed(totals: list[Total]) -> list[Total]:
    sums: Counter[tuple[str, str, str, str]] = Counter()
    for total in totals:
        sums[total[:4]] += total.vessels
    return [Total(*key, vessels) for key, vessels in sorted(sums.items())]


def _latest(totals: list[Total], form: str, step: timedelta, most: int) -> list[str]:
    """The last periods, with the empty ones between them."""
    periods = sorted({total.period for total in totals})
    dated = [period for period in periods if period[0].isdigit()]
    steps = [(datetime.strptime(last, form) - at * step).strftime(form) for last in dated[-1:] for at in range(most)]
    return [period for period in reversed(steps) if period >= dated[0]] + periods[len(dated) :][:most]
