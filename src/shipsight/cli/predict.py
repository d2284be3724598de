import os
import stat
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from rich.cells import cell_len
from typer import Option

import shipsight
from shipsight.archive import shared_answers
from shipsight.cli import options
from shipsight.cli.show import as_json, finish, padded, say
from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.files import expand_folders, images_under
from shipsight.core.parallel import is_first_process, under_torchrun
from shipsight.core.progress import Progress
from shipsight.core.words import confidence, flag, place, some
from shipsight.data.sheets import csv_line
from shipsight.detection.detector import read_region
from shipsight.inference.answers import Prediction, Scene
from shipsight.model.calibration import UNKNOWN_REASONS

Answers = Iterable[Prediction | Unreadable]

_FLAG_WIDTH = max(len(flag(reason)) for reason in UNKNOWN_REASONS)


def predict(
    model: options.Model,
    paths: options.Paths,
    form: Annotated[Literal["table", "csv", "json"], Option("--format", help="How to print the answers.")] = "table",
    detect: Annotated[bool, Option("--detect", help="Find and name every target in each photo.")] = False,
    detector: options.Detector = None,
    min_score: options.MinScore = None,
    region: options.Region = None,
    tiles: options.Tiles = True,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write each photo with its boxes drawn on.")] = None,
    yolo: Annotated[Path | None, Option(metavar="DIR", help="Write the photos and boxes as a YOLO data set.")] = None,
    coco: Annotated[Path | None, Option(metavar="DIR", help="Write the photos and boxes as a COCO data set.")] = None,
    sort: Annotated[
        Path | None, Option(metavar="DIR", help="Copy each photo to its class's folder, or if in doubt to `unsorted`.")
    ] = None,
    min_confidence: Annotated[
        float | None, Option(metavar="C", help="For --sort. By default, that from which answers are 95% right.")
    ] = None,
    unknown_rate: options.UnknownRate = None,
    device: options.Device = "auto",
) -> None:
    """Name what is in each photo."""
    check_photos(paths)
    asked: Any = {"unknown_rate": unknown_rate, "detect": detector or detect, "min_score": min_score}
    asked |= {"region": read_region(region), "tiles": tiles}
    written: Any = {"draw": draw, "yolo": yolo, "coco": coco, "sort": sort, "min_confidence": min_confidence}
    if under_torchrun() and (given := [name for name, value in written.items() if value is not None]):
        raise ShipsightError(f"--{given[0].replace('_', '-')} takes one process, so run it without torchrun")
    recognizer = shipsight.load(model, device=device, progress=is_first_process())
    unreadable: list[Unreadable] = []

    def noting_unreadable(answers: Answers) -> Iterator[Prediction | Unreadable]:
        for answer in answers:
            if isinstance(answer, Unreadable):
                unreadable.append(answer)
            yield answer

    answers = noting_unreadable(
        shared_answers(recognizer, paths, asked)
        if under_torchrun()
        else recognizer.stream(paths, **asked, **written, progress=True)
    )
    if not is_first_process():
        deque(answers, maxlen=0)
        return
    searching = detect or any(option is not None for option in (detector, min_score, region, draw, yolo, coco))
    if form == "table":
        show_predictions(answers, recognizer.classes)
    elif form == "csv":
        _write_csv(answers, _needs_mark(recognizer.classes, paths), searching)
    else:
        _write_json(answers)
    finish(unreadable)


def check_photos(paths: list[Path]) -> None:
    if not any(any(images_under(path)) if path.is_dir() else path.exists() for path in paths):
        raise ShipsightError(f"found no photos at {some(paths)}")


def show_predictions(answers: Answers, classes: list[str]) -> None:
    width, calibrated = max(map(cell_len, ["Label", *classes])), True
    say(f"{padded('Label', width)}  Confidence  {'Unknown':{_FLAG_WIDTH}}  Photo")
    for answer in answers:
        if isinstance(answer, Unreadable):
            say(f"{padded('-', width)}  {'-':>10}  {'-':{_FLAG_WIDTH}}  {answer.path} ({answer.error})")
            continue
        for row in _rows(answer):
            calibrated, where = row.calibrated, row.path
            if isinstance(answer, Scene):
                where = place(row.path, row.box) if row.box else f"{row.path} (no vessel found)"
            sure = ("" if calibrated else "~") + confidence(row.confidence) if row.label else "-"
            doubt = flag(row.unknown_reason) if row.label or row.box else ""
            say(f"{padded(row.label or '-', width)}  {sure:>10}  {doubt:{_FLAG_WIDTH}}  {where}")
    if not calibrated:
        Progress(True).say("~ marks an uncalibrated confidence: no labelled photos have checked it.")


def _rows(answer: Prediction) -> Sequence[Prediction]:
    return (answer.vessels if isinstance(answer, Scene) else []) or [answer]


def _needs_mark(classes: list[str], paths: list[Path]) -> bool:
    """Whether output that is sent to a file has letters that Excel would misread without a byte order mark."""
    starts_a_file = False
    with suppress(OSError):
        status = os.fstat(sys.stdout.fileno())
        starts_a_file = stat.S_ISREG(status.st_mode) and not status.st_size
    return starts_a_file and not all(str(name).isascii() for part in (classes, expand_folders(paths)) for name in part)


def _write_csv(answers: Answers, marked: bool, searching: bool) -> None:
    corners = ["x0", "y0", "x1", "y1"]
    columns = [
        "path",
        "label",
        "confidence",
        "unknown",
        "unknown_score",
        *corners,
        "error",
        "calibrated",
        "unknown_reason",
        *["detection_score"] * searching,
    ]
    print("\ufeff" * marked + csv_line(columns), end="")
    for answer in answers:
        for row in [answer] if isinstance(answer, Unreadable) else _rows(answer):
            cells = dict(row) | dict(zip(corners, getattr(row, "box", None) or (), strict=False))
            print(csv_line(map(cells.get, columns)), end="")


def _write_json(answers: Answers) -> None:
    print("[", end="")
    for number, answer in enumerate(answers):
        print("," if number else "", as_json(answer, indent=None), sep="\n", end="")
    print("\n]")
