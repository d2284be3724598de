"""Counts the crossings in a made video, and checks each against the vessel that was really there."""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from measure import print_table
from traffic import LINE, film, traffic

import shipsight
from shipsight.cli import keep_freed_memory
from shipsight.core.boxes import overlaps


def scored(vessels, news):
    """Each event belongs to the vessel that its box overlaps most."""
    events, counted, numbers = [item for item in news if isinstance(item, shipsight.Event)], Counter(), defaultdict(set)
    names = {item.track: None if item.unknown else item.label for item in news}
    owners, named = {}, 0
    for event in events:
        fits = [overlaps(vessel.box(event.seconds), np.array(event.box)) for vessel in vessels]
        if event.event != "left" and max(fits) > 0.1:
            numbers[owners.setdefault((event.track, event.seconds), int(np.argmax(fits)))].add(event.track)
        if event.event == "crossed":
            owner = owners.get((event.track, event.seconds))
            counted[owner, event.direction] += 1
            named += owner is not None and names[event.track] == vessels[owner].label
    true = Counter((at, direction) for at, vessel in enumerate(vessels) for direction in vessel.crossings)
    first = {item.track: item.first_seen for item in news if isinstance(item, shipsight.TrackRecord)}
    announced = {event.track: event.seconds for event in reversed(events)}

    def whole(trip):
        own = [at for at, vessel in enumerate(vessels) if vessel.trip == trip]
        return f"{sum(len(numbers[at]) == 1 for at in own)} of {len(own)}"

    return {
        "Counted": f"{counted.total()} of {true.total()}",
        "Missed": (true - counted).total(),
        "False": (counted - true).total(),
        "Rightly named": named,
        "Tracks": f"{len(first)} for {len(vessels)}",
        "Hidden, as one track": whole("hidden"),
        "Returning, as one track": whole("returning"),
        "Announced within 2 s": f"{sum(announced[track] - first[track] <= 2.01 for track in first)} of {len(first)}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark photos")
    parser.add_argument("model", help="trained on DATA/fleet")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--keep", type=Path, help="where to leave the last video")
    given, rows = parser.parse_args(), {}
    keep_freed_memory()
    model = shipsight.load(given.model)
    for seed in given.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            vessels, video = traffic(given.data / "fleet", seed), given.keep or Path(scratch, "traffic.mp4")
            film(vessels, given.data / "videos/tanker-from-drone.mp4", video)
            began = time.perf_counter()
            news = list(shipsight.watch(model, video, Path(scratch, "seen"), events=True, tracks=True, lines=[LINE]))
        pace = max(item.last_seen for item in news if hasattr(item, "looks")) / (time.perf_counter() - began)
        cells = scored(vessels, news) | {"Times real time": f"{pace:.1f}"}
        rows[f"Seed {seed}"] = {name: str(cell) for name, cell in cells.items()}
    print_table(rows)
