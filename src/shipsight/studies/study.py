"""Runs a study, and writes its tables, figures and page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.outputs import check_folder, claim_folder, write_whole
from shipsight.core.progress import Progress
from shipsight.data.examples import Sources
from shipsight.data.sheets import csv_bytes
from shipsight.data.sources import read_sources
from shipsight.fitting.gradient.checkpoint import Measurement
from shipsight.reports.pages import write_page
from shipsight.runtime.devices import choose_device
from shipsight.studies.declaration import read_declaration
from shipsight.studies.figures import FIGURES, draw_figures
from shipsight.studies.protocol import Pool, describe, given_split, random_split
from shipsight.studies.runs import Outcome, Trial
from shipsight.studies.summary import ArmSummary, StudyResult, judged, picked, summarise

_IN_JSON_ONLY = {"classes", "confusion_matrix", "tested", "history", "maps"}


def study(
    name: StrPath,
    data: Sources,
    out: StrPath,
    *,
    settings: Mapping[str, Any] | None = None,
    methods: Sequence[str] = (),
    per_class: Sequence[int] = (),
    repeats: int = 3,
    own_split: bool = False,
    seed: int = 0,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> StudyResult:
    """`name` is a built-in study or a TOML file. The same call again resumes, and several at once share the work."""
    folder, shown = Path(out), Progress(progress)
    declaration, notes = read_declaration(name, settings or {}, methods, per_class)
    if repeats < 1:
        raise ShipsightError("a study needs at least one repeat")
    choose_device(device)
    check_folder(folder, "study")
    dataset = read_sources(data, images)
    pool = Pool.of(dataset, shown)
    seeds = range(seed, seed + repeats)
    splits = [given_split(pool, each) if own_split else random_split(pool.labels, pool.groups, each) for each in seeds]
    protocol = describe(pool, splits, own_split)
    for note in [*dataset.notes, protocol, *notes]:
        shown.say(note)
    claim_folder(folder, "study")

    trials = [
        Trial(arm, repeat, seeds[repeat], pool, split, weights, device)
        for repeat, split in enumerate(splits)
        for arm in declaration.arms
    ]
    free = [trial.outcome(folder, False, shown) for trial in trials]
    outcomes = [outcome or trial.outcome(folder, True, shown) for trial, outcome in zip(trials, free, strict=True)]
    by_arm = {arm.name: [run for run in outcomes if run and run.arm == arm.name] for arm in declaration.arms}
    by_arm |= {pick.name: picked(pick, by_arm) for pick in declaration.picks}
    baseline, arms = summarise(by_arm)
    result = StudyResult(
        question=declaration.question,
        protocol=protocol,
        notes=notes,
        baseline=baseline,
        arms=arms,
        claims=judged(declaration.claims, by_arm),
        unreadable=dataset.unreadable,
    )
    _write(folder, result, by_arm)
    return result


def _write(folder: Path, result: StudyResult, by_arm: dict[str, list[Outcome]]) -> None:
    runs = [run for own in by_arm.values() for run in own]
    tables: dict[str, list[Any]] = {
        "summary": [ArmSummary.model_fields, *(arm.model_dump().values() for arm in result.arms)],
        "runs": [
            runs[0].model_dump(exclude=_IN_JSON_ONLY),
            *(run.model_dump(exclude=_IN_JSON_ONLY).values() for run in runs),
        ],
        "curves": [
            ["arm", "repeat", *Measurement.model_fields],
            *([run.arm, run.repeat, *line.model_dump().values()] for run in runs for line in run.history),
        ],
    }
    for name, rows in tables.items():
        write_whole(folder / f"{name}.csv", csv_bytes(rows))
    figures = draw_figures(by_arm)
    for name, content in figures.items():
        write_whole(folder / f"{name}.png", content)
    inline = {name: f"data:image/png;base64,{base64.b64encode(content).decode()}" for name, content in figures.items()}
    classes, mapped = max((run.classes for run in runs), key=len), [run for run in runs if run.maps]
    write_page(folder / "index.html", "study", result=result, figures=inline, classes=classes, mapped=mapped)
    for name in FIGURES.keys() - figures.keys():  # An earlier study's, which this one has nothing to replace with.
        (folder / f"{name}.png").unlink(missing_ok=True)
