"""Checks a data set. It reads the user's files and never changes them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from shipsight.auditing.page import write_audit
from shipsight.auditing.results import Audit, ClassCount, LabelledPhoto, Suspect
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, images_under
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.data.examples import Dataset, Example, Sources
from shipsight.data.fingerprints import Fingerprint, fingerprint_some
from shipsight.data.groups import Grouping
from shipsight.data.links import components
from shipsight.data.sources import read_sources
from shipsight.data.splits import learnable_without_group
from shipsight.labelling.propose import propose
from shipsight.labelling.table import ProposalTable
from shipsight.metrics import log_softmax
from shipsight.model.model import Model
from shipsight.reports.pages import check_page


def audit(
    data: Sources,
    *,
    unlabelled: StrPath | None = None,
    proposals: StrPath | None = None,
    report: StrPath | None = None,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Audit:
    """`unlabelled` is a folder to propose labels for, and `proposals` a table to write them to."""
    shown = Progress(progress)
    if proposals and not unlabelled:
        raise ShipsightError("--proposals needs photos to propose labels for; add --unlabelled FOLDER")
    if unlabelled and not (Path(unlabelled).is_dir() and any(images_under(Path(unlabelled)))):
        raise ShipsightError(f"found no photos in the folder {unlabelled}")
    if report:
        check_page(Path(report))
    table = ProposalTable(Path(proposals)) if proposals else None
    dataset = read_sources(data, images)
    fingerprints = fingerprint_some(dataset, shown)
    result = _inventory(dataset, fingerprints)

    if len(result.classes) > 1:
        model, result.suspects = _suspects(dataset.examples, fingerprints, weights, device, shown)
        if unchecked := [item.label for item in result.classes if not item.checked]:
            result.notes.append(
                f"The labels of {some(unchecked, 10)} could not be checked: a class needs two independent photos."
            )
        if unlabelled:
            labelled = {example.path.resolve() for example in dataset.examples}
            new = (path for path in images_under(Path(unlabelled)) if path.resolve() not in labelled)
            result.proposals, unreadable = propose(model, new, shown)
            result.unreadable += unreadable
    else:
        result.notes.append("With only one class, labels can be neither checked nor proposed.")
    if table:
        table.merge(result.proposals)
    if report:
        write_audit(Path(report), result, shown)
    return result


def _inventory(dataset: Dataset, fingerprints: list[Fingerprint]) -> Audit:
    examples, grouping = dataset.examples, Grouping.of(dataset.examples, fingerprints)
    groups, alike = grouping.groups, _sets(components(grouping.copies, len(examples)))
    counts = Counter((example.label, example.split or "train") for example in examples)
    class_groups = Counter(
        label for label, _ in {(item.label, group) for item, group in zip(examples, groups, strict=True)}
    )

    def listed(sets: Iterable[list[int]]) -> list[list[LabelledPhoto]]:
        return [_varied_first([_photo(examples[at]) for at in members]) for members in sets]

    return Audit(
        photos=len(examples),
        classes=[
            ClassCount(
                label=label,
                groups=number,
                checked=number > 1 and len(class_groups) > 1,
                **{split: counts[label, split] for split in ("train", "val", "test")},
            )
            for label, number in sorted(class_groups.items())
        ],
        unreadable=dataset.unreadable,
        duplicates=listed(_sets(item.digest for item in fingerprints)),
        near_duplicates=listed(members for members in alike if len({fingerprints[at].digest for at in members}) > 1),
        leaks=listed(
            members for members in _sets(groups) if len({examples[at].split or "train" for at in members}) > 1
        ),
        conflicts=listed(members for members in alike if len({examples[at].label for at in members}) > 1),
        suspects=[],
        notes=dataset.notes,
    )


def _suspects(
    examples: list[Example], fingerprints: list[Fingerprint], weights: StrPath | None, device: str, progress: Progress
) -> tuple[Model, list[Suspect]]:
    """Fits the default method on every split, and lists the photos whose left-out answer is not their label."""
    from shipsight.fitting.job import groups_of, labels_of
    from shipsight.methods.default.zoom_bilinear import ZOOM_BILINEAR
    from shipsight.training.run import Run
    from shipsight.training.samples import samples_from

    everything = {replace(example, split=None): example for example in examples}
    samples = replace(
        samples_from(Dataset([replace(item, split=None) for item in examples]), fingerprints), score_all=True
    )
    model, held_out = Run(ZOOM_BILINEAR, {}, weights=weights, device=device, progress=progress.visible).fit(
        Dataset(), samples
    )
    probabilities = np.exp(log_softmax(held_out.logits.numpy() / model.metadata.calibration.temperature))
    fair = learnable_without_group(labels_of(held_out.samples), groups_of(held_out.samples))
    suspects = [
        Suspect(
            **dict(_photo(everything[sample.example])),
            suggested=model.classes[shares.argmax()],
            suspicion=shares.max() - shares[sample.label],
        )
        for sample, shares, scored in zip(held_out.samples, probabilities, fair, strict=True)
        if scored and shares.argmax() != sample.label
    ]
    return model, sorted(suspects, key=lambda suspect: -suspect.suspicion)


def _varied_first(photos: list[LabelledPhoto]) -> list[LabelledPhoto]:
    """Labels and splits take turns, so that the first few show what is wrong with the set."""
    turns: dict[Hashable, Iterator[int]] = defaultdict(count)
    return sorted(photos, key=lambda photo: next(turns[photo.label, photo.split]))


def _sets(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions that share each key, where more than one does."""
    members = defaultdict(list)
    for at, key in enumerate(keys):
        members[key].append(at)
    return [positions for positions in members.values() if len(positions) > 1]


def _photo(example: Example) -> LabelledPhoto:
    return LabelledPhoto(path=str(example.path), label=example.label, split=example.split, box=example.box)
