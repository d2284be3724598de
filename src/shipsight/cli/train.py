from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.finding import show_finding
from shipsight.cli.settings import read_settings
from shipsight.cli.show import as_json, finish, say, table
from shipsight.core.errors import ShipsightError
from shipsight.core.parallel import is_first_process
from shipsight.core.words import count, duration, percent, some, span
from shipsight.model.metadata import DEFAULT_METHOD
from shipsight.model.report import TrainingReport

_WEAKEST = 5


def train(
    out: options.Out,
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA...", help="Class folders, CSV or xlsx tables, or YOLO, COCO or VOC boxes."),
    ] = None,
    names: Annotated[
        str | None, Option(metavar="A,B,C", help="Build a recogniser from these class names, with no photos.")
    ] = None,
    from_model: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Add these photos or classes to a model, without its own.")
    ] = None,
    quality: Annotated[
        Literal["fast", "best"], Option(help="best adds a second backbone and the class names, in five times as long.")
    ] = "fast",
    finder: Annotated[
        bool | None,
        Option(help="Also learn to find targets in a scene. By default, with boxes, or unlabelled scenes or video."),
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Photos or video with no labels, to learn from too.")
    ] = None,
    detector: options.Detector = None,
    method: Annotated[str, Option(help="`shipsight methods` lists them.")] = DEFAULT_METHOD,
    preset: options.Preset = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    epochs: options.Epochs = None,
    loss: Annotated[str | None, Option(help="softmax, n-pair, am-softmax, cosface, arcface or a-softmax.")] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    unknown_rate: Annotated[
        float | None, Option(help="The share of known-class photos to flag as unknown. By default, 0.05.")
    ] = None,
    images: options.Images = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Train a recogniser on labelled photos, and estimate its accuracy."""
    settings = read_settings(config, assignments, preset=preset, backbone=backbone, size=size, epochs=epochs, loss=loss)
    if names is not None:
        folder = settings.pop("siglip_weights", weights)
        if (
            data
            or settings
            or finder
            or unlabelled
            or from_model
            or method != DEFAULT_METHOD
            or unknown_rate is not None
        ):
            raise ShipsightError(
                "--names takes no photos and no settings; --quality best uses names and photos together"
            )
        return report_training(shipsight.train_from_names(names, out, weights=folder, device=device).report, out, json)
    report = shipsight.train(
        data or [],
        out,
        from_model=from_model,
        method=method,
        quality=quality,
        settings=settings,
        finder=finder,
        unlabelled=unlabelled or (),
        detector=detector,
        seed=seed,
        unknown_rate=unknown_rate,
        images=images,
        weights=weights,
        device=device,
        progress=True,
    ).report
    report_training(report, out, json)


def report_training(report: TrainingReport, out: Path, json: bool) -> None:
    if not is_first_process():
        return
    if json:
        print(as_json(report))
    else:
        show_training(report, out)
    finish(report.unreadable)


def pretrain(
    data: options.Data,
    out: options.Out,
    size: options.Size = None,
    epochs: options.Epochs = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    images: options.Images = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
) -> None:
    """Pretrain the Inception branch on a large labelled set, for `train --set inception_weights=MODEL`."""
    train(
        out,
        data,
        finder=False,
        method="inception",
        size=size,
        epochs=epochs,
        config=config,
        assignments=assignments,
        seed=seed,
        images=images,
        weights=weights,
        device=device,
    )


def show_training(report: TrainingReport, out: Path) -> None:
    source = count(report.photos, "photo") if report.photos else "their names"
    learnt = f"{count(len(report.per_class), 'class')} from {source}"
    say(f"Saved {out}: {learnt}, in {duration(report.seconds)}.")
    if len(report.per_class) > 1:
        say()
        _show_naming(report)
    if report.finding_basis:
        say()
        if report.finding:
            show_finding(report.finding)
        say(report.finding_basis)


def _show_naming(report: TrainingReport) -> None:
    if not report.photos:
        say(f"{report.basis} `shipsight evaluate` measures it on labelled photos.")
        return
    untested = [item.label for item in report.per_class if item.accuracy is None]
    if report.estimated_macro_accuracy is None:
        say("There are too few labelled photos to tell how accurate it is, and its confidence is not calibrated.")
        say(f"A class needs two photos that are not copies, one burst or one group. Add to {some(untested, 10)}.")
        return
    scope = " once a target is found" * bool(report.finding_basis)
    say(
        f"Estimated macro accuracy{scope}: {report.estimated_macro_accuracy:.1%} (95% interval {span(report.interval)})"
    )
    say(report.basis)
    for trust in report.trust:
        say(str(trust))
    mistaken = sorted((item for item in report.per_class if item.confused_with), key=lambda item: item.accuracy or 0)
    if mistaken:
        say()
        table(
            ["Weakest classes", "Photos", "Accuracy", "Interval", "Mistaken for"],
            [
                [item.label, item.photos, percent(item.accuracy), span(item.interval), item.confused_with]
                for item in mistaken[:_WEAKEST]
            ],
        )
    if few := [item.label for item in report.per_class if item.too_few]:
        say()
        which = "any one class" if len(few) == len(report.per_class) else some(few, 10)
        say(f"There are too few independent photos to tell how well it knows {which}. Add more.")
    if untested:
        say(f"No photo of {some(untested, 10)} could be held back, so the estimate guesses that they do worse.")
