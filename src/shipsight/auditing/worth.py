"""Proposes labels, and ranks photos by what a person's answer would teach."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from shipsight.auditing.doubt import doubt
from shipsight.core.progress import Progress
from shipsight.core.results import Prediction, Proposal, Unreadable
from shipsight.data.examples import Dataset, Example
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.groups import assign_groups, find_copies
from shipsight.recognizer.recognizer import Recognizer

_SAME_GROUP, _SAME_DOUBT = 0.1, 0.1


def propose(model: Recognizer, photos: Iterable[Path], progress: Progress) -> tuple[list[Proposal], list[Unreadable]]:
    dataset = Dataset([Example(path, "") for path in photos])
    fingerprints = fingerprint_all(dataset, progress)
    if not fingerprints:
        return [], dataset.unreadable
    answers = model.predict([example.path for example in dataset.examples], progress=progress.visible)
    dataset.unreadable += [answer for answer in answers if isinstance(answer, Unreadable)]
    groups = assign_groups(dataset.examples, fingerprints, find_copies(fingerprints))
    taught = model.seen.among(fingerprints)
    named = [(answer, at) for at, answer in enumerate(answers) if isinstance(answer, Prediction)]

    # A second photo of one burst, or of one confusion, adds less than the first did.
    earlier: Counter[object] = Counter()
    proposals = []
    for answer, at in sorted(named, key=lambda item: -doubt(item[0])):
        pair = frozenset(candidate.label for candidate in answer.top[:2])
        worth = doubt(answer) * (_SAME_GROUP if earlier[groups[at]] else 1) / (1 + _SAME_DOUBT * earlier[pair])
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
