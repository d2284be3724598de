from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import shipsight
from shipsight.cli import options
from shipsight.cli.show import as_json, finish, say, table
from shipsight.core.words import confidence, flag, place, some

if TYPE_CHECKING:
    from shipsight.auditing.results import Audit, LabelledPhoto

_LINES = 10


def audit(
    data: options.Data,
    unlabelled: Annotated[Path | None, Option(metavar="DIR", help="Photos to propose labels for.")] = None,
    proposals: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the proposed labels to a table.")] = None,
    report: options.Report = None,
    images: options.Images = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Find copies, leaks and wrong labels, and which photos to label next. Changes none of your files."""
    result = shipsight.audit(
        data,
        unlabelled=unlabelled,
        proposals=proposals,
        report=report,
        images=images,
        weights=weights,
        device=device,
        progress=True,
    )
    if json:
        print(as_json(result))
    else:
        _show(result)
    finish(result.unreadable)


def _show(result: Audit) -> None:
    for note in result.notes:
        say(note)
    say()
    table(
        ["Class", "Train", "Validation", "Test", "Independent", "Labels"],
        [
            [item.label, item.train, item.val, item.test, item.groups, "checked" if item.checked else "NOT checked"]
            for item in result.classes
        ],
    )
    for title, advice, sets in result.findings():
        _heading(title, len(sets), advice)
        for members in sets[:_LINES]:
            say("  " + some(map(_named, members), 3))
    _heading("Likely wrong labels", len(result.suspects), "A model that never saw the photo disagrees.")
    if rows := [
        [item.label, item.suggested, f"{item.suspicion:.2f}", place(item.path, item.box)]
        for item in result.suspects[:_LINES]
    ]:
        table(["Label", "Looks like", "Suspicion", "Photo"], rows)
    if result.proposals:
        _heading("Proposed labels", len(result.proposals), "Those most worth checking come first.")
        table(
            ["Proposed", "Confidence", "Unknown", "Photo"],
            [
                [item.proposed, confidence(item.confidence), flag(item.unknown_reason), item.path]
                for item in result.proposals[:_LINES]
            ],
        )


def _named(photo: LabelledPhoto) -> str:
    return f"{place(photo.path, photo.box)} ({', '.join(filter(None, [photo.label, photo.split]))})"


def _heading(title: str, number: int, advice: str) -> None:
    say()
    more = f" These are the first {_LINES}; --report and --json list them all." if number > _LINES else ""
    say(f"{title}: {number}. {advice}{more}" if number else f"{title}: none.")
