"""Proposes labels, and ranks photos by what a person's answer would teach."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from shipsight.core.errors import Unreadable
from shipsight.core.progress import Progress
from shipsight.data.examples import Dataset, Example
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.groups import Grouping
from shipsight.inference.answers import Prediction
from shipsight.inference.predict import answers
from shipsight.labelling.table import Proposal
from shipsight.labelling.uncertainty import uncertainty
from shipsight.model.model import Model

_SAME_GROUP, _SAME_CONFUSION = 0.1, 0.1


def propose(model: Model, photos: Iterable[Path], progress: Progress) -> tuple[list[Proposal], list[Unreadable]]:
    dataset = Dataset([Example(path, "") for path in photos])
    fingerprints = fingerprint_all(dataset, progress)
    if not fingerprints:
        return [], dataset.unreadable
    crops = [example.crop for example in dataset.examples]
    results = list(progress.track(answers(model, crops), "Recognising", len(crops)))
    dataset.unreadable += [answer for answer in results if isinstance(answer, Unreadable)]
    grouping = Grouping.of(dataset.examples, fingerprints)
    groups, taught = grouping.groups, model.training_photos.among(fingerprints, grouping.bursts)
    named = [(answer, at) for at, answer in enumerate(results) if isinstance(answer, Prediction)]

    # A second photo of one burst, or of one confusion, adds less than the first did.
    earlier: Counter[object] = Counter()
    proposals = []
    for answer, at in sorted(named, key=lambda item: -uncertainty(item[0])):
        pair = frozenset(candidate.label for candidate in answer.top[:2])
        worth = (
            uncertainty(answer) * (_SAME_GROUP if earlier[groups[at]] else 1) / (1 + _SAME_CONFUSION * earlier[pair])
        )
        earlier.update([groups[at], pair])
        proposals.append(
            Proposal(
                path=str(answer.path),
                proposed=answer.label,
                confidence=answer.confidence,
                unknown=answer.unknown,
                unknown_reason=answer.unknown_reason,
                worth=0 if taught[at] else worth,
            )
        )
    return sorted(proposals, key=lambda proposal: -proposal.worth), dataset.unreadable
