import csv
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from rich.cells import cell_len
from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.show import as_json, finish, padded, say, spreadsheet_text
from shipsight.core.errors import ShipsightError
from shipsight.core.files import images_under
from shipsight.core.progress import some
from shipsight.core.results import Prediction, Unreadable

Answers = Iterable[Prediction | Unreadable]


def predict(
    model: options.Model,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Photos, or folders of photos.")],
    form: Annotated[Literal["table", "csv", "json"], Option("--format", help="How to print the answers.")] = "table",
    unknown_rate: options.UnknownRate = None,
    device: options.Device = "auto",
) -> None:
    """Name what is in each photo."""
    if not any(any(images_under(path)) if path.is_dir() else path.exists() for path in paths):
        raise ShipsightError(f"found no photos at {some(paths)}")
    recognizer = shipsight.load(model, device=device)
    unreadable: list[Unreadable] = []

    def noting_unreadable(answers: Answers) -> Iterator[Prediction | Unreadable]:
        for answer in answers:
            if isinstance(answer, Unreadable):
                unreadable.append(answer)
            yield answer

    answers = noting_unreadable(recognizer.stream(paths, unknown_rate=unknown_rate, progress=True))
    if form == "table":
        show_predictions(answers, recognizer.classes)
    elif form == "csv":
        _write_csv(answers)
    else:
        _write_json(answers)
    finish(unreadable)


def show_predictions(answers: Answers, classes: list[str]) -> None:
    width = max(map(cell_len, ["Label", *classes]))
    say(f"{padded('Label', width)}  Confidence  Unknown  Photo")
    for answer in answers:
        if isinstance(answer, Unreadable):
            say(f"{padded('-', width)}  {'-':>10}  {'-':7}  {answer.path} ({answer.error})")
        else:
            # No finite set of photos supports certainty, so rounding must not print it.
            confidence, flag = min(answer.confidence, 0.99), "unknown" if answer.unknown else ""
            say(f"{padded(answer.label, width)}  {confidence:>10.0%}  {flag:7}  {answer.path}")


def _write_csv(answers: Answers) -> None:
    corners = ["x0", "y0", "x1", "y1"]
    columns = ["path", "label", "confidence", "unknown", "unknown_score", *corners, "error"]
    writer = csv.DictWriter(sys.stdout, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for answer in answers:
        row = {key: spreadsheet_text(value) if isinstance(value, str) else value for key, value in answer}
        if isinstance(answer, Prediction):
            row |= {"confidence": round(answer.confidence, 4), "unknown_score": round(answer.unknown_score, 4)}
            row |= {"unknown": str(answer.unknown).lower(), **dict(zip(corners, answer.box or (), strict=False))}
        writer.writerow(row)


def _write_json(answers: Answers) -> None:
    print("[", end="")
    for number, answer in enumerate(answers):
        print("," if number else "", as_json(answer, indent=None), sep="\n", end="")
    print("\n]")
