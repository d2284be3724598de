from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import shipsight
from shipsight.cli import options
from shipsight.cli.finding import show_detection
from shipsight.cli.show import as_json, finish, say, table
from shipsight.core.errors import ShipsightError
from shipsight.core.words import count, percent, points, some, span
from shipsight.evaluation.results import Comparison, DetectionEvaluation, Evaluation

_MATRIX_CLASSES = 20
_CONFUSIONS = 15


def evaluate(
    model: options.Model,
    data: options.Data,
    split: Annotated[
        Literal["train", "val", "test"] | None, Option(help="By default test, or else val, or else everything.")
    ] = None,
    detect: Annotated[bool, Option("--detect", help="Measure finding too, on whole photos with boxes.")] = False,
    detector: options.Detector = None,
    min_score: options.MinScore = None,
    tiles: options.Tiles = True,
    report: options.Report = None,
    against: Annotated[Path | None, Option(metavar="MODEL", help="An older model to compare it with.")] = None,
    images: options.Images = None,
    unknown_rate: options.UnknownRate = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Measure a model on labelled photos."""
    recognizer = shipsight.load(model, device=device, progress=True)
    result: Evaluation | DetectionEvaluation
    if detect or detector or min_score is not None:
        if against or unknown_rate is not None:
            raise ShipsightError("--against and --unknown-rate are about naming alone, and don't go with --detect")
        result = recognizer.evaluate_detection(
            data,
            split=split,
            images=images,
            detector=detector,
            min_score=min_score,
            tiles=tiles,
            report=report,
            progress=True,
        )
    else:
        old = shipsight.load(against, device=device, progress=True) if against else None
        result = recognizer.evaluate(
            data, split=split, images=images, unknown_rate=unknown_rate, against=old, report=report, progress=True
        )
    if json:
        print(as_json(result))
    elif isinstance(result, Evaluation):
        show_evaluation(result)
    else:
        show_detection(result)
    finish(result.unreadable)


def show_evaluation(result: Evaluation) -> None:
    for note in result.notes:
        say(note)
    say()
    if result.photos:
        _show_figures(result)
        say()
        _show_confusions(result)
    else:
        say("None of these photos is of a class that the model knows, so there is no accuracy to give.")
    if result.unseen_classes:
        say()
        table(
            ["Classes never taught", "Photos", "Flagged unknown", "Usually called"],
            [
                [item.label, item.photos, percent(item.unknown_share), item.usually_called]
                for item in result.unseen_classes
            ],
        )
    if result.against:
        say()
        _show_comparison(result.against)


def _show_comparison(comparison: Comparison) -> None:
    table(
        ["Against the old model", "Photos", "Old", "New", "Change", "95% interval", "Fixed", "Broken"],
        [
            [
                name,
                item.photos,
                percent(item.old, 1),
                percent(item.new, 1),
                points(item.change),
                " to ".join(map(points, item.interval)),
                item.fixed,
                item.broken,
            ]
            for name, item in [*comparison.per_class.items(), ("Macro accuracy", comparison.macro_accuracy)]
        ],
    )
    if comparison.left_out:
        say(f"This leaves out {count(comparison.left_out, 'photo')} that one of the models was trained on, or nearly.")
    for which, names in [("old", comparison.only_old), ("new", comparison.only_new)]:
        if names:
            say(f"Only the {which} model knows {some(names)}.")
    say(f"Verdict on the new model: {comparison.verdict}.")


def _show_figures(result: Evaluation) -> None:
    rows = [
        ["Macro accuracy", percent(result.macro_accuracy, 1), span(result.intervals["macro_accuracy"])],
        ["Accuracy", percent(result.accuracy, 1), span(result.intervals["accuracy"])],
        ["Macro F1", percent(result.macro_f1, 1), span(result.intervals["macro_f1"])],
        ["Calibration error", f"{result.calibration_error:.3f}", ""],
        ["Flagged unknown", percent(result.unknown_share, 1), ""],
    ]
    table([result.scope(), "", "95% interval"], rows)
    for trust in result.trust:
        say(str(trust))
    say()
    table(
        ["Class", "Photos", "Accuracy", "Interval", "Precision", "F1", "Unknown"],
        [
            [item.label, item.photos, percent(item.accuracy), span(item.interval)]
            + [percent(share) for share in (item.precision, item.f1, item.unknown_share)]
            for item in result.per_class
        ],
    )


def _show_confusions(result: Evaluation) -> None:
    names, matrix = result.classes, result.confusion_matrix
    if len(names) <= _MATRIX_CLASSES:
        table(
            ["", "True class \\ predicted", *map(str, range(1, len(names) + 1))],
            [[row + 1, names[row], *(cell or "." for cell in cells)] for row, cells in enumerate(matrix)],
        )
        return
    mistakes = [
        (names[row], names[column], cell)
        for row, cells in enumerate(matrix)
        for column, cell in enumerate(cells)
        if cell and row != column
    ]
    table(["Commonest mistakes", "Called", "Photos"], sorted(mistakes, key=lambda item: -item[2])[:_CONFUSIONS])
    say("--json has the whole confusion matrix.")
