from typing import Annotated

import typer
from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.settings import read_settings
from shipsight.cli.show import as_json, finish, say, table
from shipsight.core.errors import ShipsightError
from shipsight.core.words import duration, percent, points


def study(
    name: Annotated[
        str,
        Argument(
            metavar="NAME", help="freeze, sample-size, attention, branches, margin, losses, compare, or a TOML file."
        ),
    ],
    data: options.Data,
    out: options.Folder,
    methods: Annotated[str, Option(metavar="A,B", help="The methods for compare, or the one for sample-size.")] = "",
    per_class: Annotated[str, Option(metavar="5,10,20", help="Photos a class, for sample-size.")] = "",
    repeats: Annotated[int, Option(min=1, max=100)] = 3,
    own_split: Annotated[bool, Option("--own-split", help="Use the data's own train and test splits.")] = False,
    preset: options.Preset = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    epochs: options.Epochs = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    images: options.Images = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Run one of the papers' experiments, or your own. The same command again resumes it."""
    if not all(each.isdecimal() for each in _listed(per_class)):
        raise ShipsightError(f"--per-class takes whole numbers, such as 5,10,20; got '{per_class}'")
    result = shipsight.study(
        name,
        data,
        out,
        settings=read_settings(config, assignments, preset=preset, backbone=backbone, size=size, epochs=epochs),
        methods=_listed(methods),
        per_class=list(map(int, _listed(per_class))),
        repeats=repeats,
        own_split=own_split,
        seed=seed,
        images=images,
        weights=weights,
        device=device,
        progress=True,
    )
    if json:
        print(as_json(result))
    else:
        say(result.question)
        table(
            [
                "Arm",
                "Macro accuracy",
                "Deviation",
                f"Against {result.baseline or 'the first'}",
                "95% interval",
                "Verdict",
                "Training",
            ],
            [
                [
                    arm.arm,
                    percent(arm.mean, 1),
                    "" if arm.deviation is None else f"{100 * arm.deviation:.1f}",
                    points(arm.difference),
                    ""
                    if arm.difference_low is None
                    else f"{points(arm.difference_low)} to {points(arm.difference_high)}",
                    arm.verdict or "",
                    f"failed: {arm.error}" if arm.error else duration(arm.train_seconds),
                ]
                for arm in result.arms
            ],
        )
        for claim in result.claims:
            low, high = map(points, claim.interval)
            say(f"{claim.arm} against {claim.against}: {points(claim.difference)} ({low} to {high}), {claim.verdict}.")
        for note in result.notes:
            say(note)
        say(f"Open {out / 'index.html'}.")
    finish(result.unreadable)
    if any(arm.error for arm in result.arms):
        raise typer.Exit(1)


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()
