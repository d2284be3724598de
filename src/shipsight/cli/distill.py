from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.settings import read_settings
from shipsight.cli.train import report_training


def distill(
    model: options.Model,
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="The training set, and any videos or plain folders of photos.")
    ],
    out: options.Out,
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A video or folder whose labels, if any, are ignored.")
    ] = None,
    size: options.Size = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    finder: options.KeepFinder = True,
    detector: options.Detector = None,
    seed: options.Seed = 0,
    images: options.Images = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Teach a small, fast network what a model knows."""
    settings = read_settings(config, assignments, size=size)
    student = shipsight.distill(
        shipsight.load(model, device=device),
        data,
        out,
        unlabelled=unlabelled or (),
        settings=settings,
        finder=finder,
        detector=detector,
        seed=seed,
        images=images,
        weights=weights,
        device=device,
        progress=True,
    )
    report_training(student.report, out, json)
