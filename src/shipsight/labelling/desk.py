"""A folder, its table of labels, and the guesses that follow from those as they are now."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.core.progress import Progress
from shipsight.data.labels import label_key
from shipsight.data.shared_table import Row
from shipsight.data.splits import balanced_sample
from shipsight.inference.answers import Prediction
from shipsight.inference.descriptions import folded
from shipsight.labelling.learner import UNLABELLED, Guesses, Knowledge
from shipsight.labelling.look_alikes import GRID, Grid
from shipsight.labelling.table import IN_BULK, Change, Proposal, ProposalTable
from shipsight.labelling.tray import Describes, Listed, Tray, identity_of, resolved
from shipsight.labelling.uncertainty import uncertainty
from shipsight.model.calibration import POOR_VIEWS
from shipsight.model.model import Model

_LOOKING_SECONDS = 2  # between looks for new photos
_MOST_EXEMPLARS = 1500
_SETTLED_CONFIDENCE = 0.9  # From here, what the model found unfamiliar has been learnt.
# Factors on how soon a photo is asked about.
_UNFAMILIAR, _POOR_VIEW, _TRAINED_ON, _TURNED_DOWN = 8, 0.1, 0.01, 100


@dataclass(frozen=True)
class Standing:
    """A row for each photo."""

    photos: list[Listed]
    rows: list[Row]
    answers: list[Prediction | None]  # the served model's
    classes: list[str]  # the model's, and then the others that the table has
    guesses: Guesses
    turned_down: np.ndarray  # A person has said that a guess for it was wrong.
    arriving: int = 0  # further photos, which are still being recognised

    @property
    def waiting(self) -> np.ndarray:
        return np.flatnonzero(self.guesses.labels == UNLABELLED)

    def proposals(self, places: Iterable[int]) -> list[Proposal]:
        """They are the model's own until there is a label to learn from."""
        learnt, best, confidence = len(self.waiting) < len(self.photos), self.guesses.best, self.guesses.confidence

        def proposal(at: int) -> Proposal:
            answer, name = self.answers[at], self.rows[at]["path"]
            if answer and not learnt:
                return _proposal(name, answer)
            reason = answer.unknown_reason if answer and confidence[at] < _SETTLED_CONFIDENCE else None
            label, sure = (self.classes[best[at]], confidence[at]) if best[at] >= 0 else ("", 0)
            return Proposal(
                path=name, proposed=label, confidence=sure, unknown=bool(reason), unknown_reason=reason, worth=0
            )

        return list(map(proposal, places))

    def questions(self) -> np.ndarray:
        reasons = [answer and answer.unknown_reason for answer in self.answers]
        urgency = np.array([_POOR_VIEW if why in POOR_VIEWS else _UNFAMILIAR if why else 1 for why in reasons], float)
        if len(self.waiting) < len(self.photos):
            urgency = np.where(self.guesses.confidence < _SETTLED_CONFIDENCE, urgency, urgency.clip(max=1))
        urgency[[photo.description.trained_on for photo in self.photos]] = _TRAINED_ON
        urgency[self.turned_down] = _TURNED_DOWN
        ordered = np.r_[self.guesses.checks_due, self.guesses.questions(self.waiting, urgency)]
        return np.array(list(dict.fromkeys(ordered.tolist())), int)

    def grids(self) -> list[Grid]:
        return self.guesses.grids(self.waiting)

    def sample(self) -> np.ndarray:
        """The next photos of the fair sample, less those that must be named one by one."""
        unchecked = self.guesses.unchecked
        return unchecked[np.isin(unchecked, self._undisputed) & (self.guesses.best[unchecked] >= 0)][:GRID]

    def acceptable(self) -> np.ndarray:
        """Those that reach the confidence from which the fair sample's guesses were right enough."""
        guesses, places = self.guesses, self._undisputed
        sure = places[(guesses.confidence[places] >= (guesses.bar or np.inf)) & (guesses.best[places] >= 0)]
        return sure[[not proposal.unknown for proposal in self.proposals(sure)]]

    def labelled(self, label: str | None) -> np.ndarray:
        """Those whose label the other photos least bear out come first."""
        labels, scores = self.guesses.labels, self.guesses.scores
        own = np.flatnonzero([at >= 0 and label in (None, self.classes[at]) for at in labels])
        return own[np.argsort(scores[own, labels[own]] - scores[own].max(1, initial=0), kind="stable")]

    @property
    def _undisputed(self) -> np.ndarray:
        return self.waiting[~self.turned_down[self.waiting]]


class Desk:
    """Any thread may use it."""

    def __init__(
        self, model: Model | None, describer: Describes, folder: Path, table: ProposalTable, progress: Progress
    ) -> None:
        self._model, self._table, self._lock = model, table, threading.RLock()
        self.model_classes = model.classes if model else []
        self._tray, self._looked_at = Tray(folder, describer, progress), time.monotonic()
        self._skipped, self._unlistable, self._say = set[str](), set[str](), progress.say
        self._turned_down: set[tuple[str, str]] = set()  # identities, each with a wrong label
        self._exemplars: tuple[np.ndarray, np.ndarray] | None = None
        if exemplars := model and model.exemplars:
            few = balanced_sample(exemplars.labels, _MOST_EXEMPLARS)
            self._exemplars = folded(exemplars.features[few]), exemplars.labels[few]
        self._answers: dict[str, Prediction | None] = {}
        self._last: tuple[object, Standing | None] = None, None
        self.standing()

    @property
    def arriving(self) -> int:
        return self._tray.arriving

    def photo(self, identity: str) -> Listed | None:
        photo = self._tray.photos.get(identity)
        return photo if photo and identity_of(photo.path) == identity else None

    def catch_up(self, stop: threading.Event) -> None:
        """Takes in the photos that there was no time for before opening."""
        self._tray.catch_up(stop)

    def label(self, changes: list[tuple[Listed, str, str]], in_bulk: bool = False) -> None:
        """Each photo with its label, and the label that this replaces."""
        rows = self._rows()
        names = (rows[photo.path]["path"] if photo.path in rows else photo.path.name for photo, _, _ in changes)
        self._table.confirm([Change(name, *change[1:]) for name, change in zip(names, changes, strict=True)], in_bulk)

    def pass_over(self, skipped: list[str], turned_down: dict[str, str]) -> None:
        """Both are forgotten at a restart."""
        with self._lock:
            self._skipped |= self._tray.photos.keys() & skipped
            self._turned_down |= {(key, label_key(turned_down[key])) for key in turned_down.keys() & self._tray.photos}

    def standing(self) -> Standing:
        """It fits again only if a label or a photo has changed."""
        with self._lock:
            if self._tray.arriving or time.monotonic() - self._looked_at > _LOOKING_SECONDS:
                self._looked_at = time.monotonic()
                self._tray.refresh()
            # In this order, so that the count is never 0 while a photo is missing.
            arriving, photos = self._tray.arriving, list(self._tray.photos.values())
            answers = {photo.identity: self._answer(photo) for photo in photos}
            listed = self._rows()
            new = [photo for photo in photos if photo.path not in listed and photo.identity not in self._unlistable]
            # A lookout may just have deleted one, with its row.
            if new := [photo for photo in new if photo.path.exists()]:
                self._table.merge(_proposal(str(photo.path), answers[photo.identity]) for photo in new)
                listed = self._rows()
                for photo in (photo for photo in new if photo.path not in listed):
                    self._unlistable.add(photo.identity)
                    self._say(f"A table can't hold the name of {photo.path}. Rename it, to label it.")
            photos = [photo for photo in photos if photo.path in listed]
            self._answers, rows = (
                {item.identity: answers[item.identity] for item in photos},
                [listed[item.path] for item in photos],
            )
            key = list(self._answers), rows, set(self._skipped), set(self._turned_down)
            if key != self._last[0] or not self._last[1]:
                self._last = key, self._fitted(photos, rows)
            assert self._last[1]
            return replace(self._last[1], arriving=arriving)

    def _answer(self, photo: Listed) -> Prediction | None:
        if not (self._model and photo.description.classification):
            return None
        metadata, known = self._model.metadata, self._answers.get(photo.identity)
        return known or photo.description.classification.prediction(metadata, metadata.calibration.threshold())

    def _rows(self) -> dict[Path, Row]:
        """Where a photo is listed twice, a row with a label wins."""
        rows = sorted(self._table.rows(), key=lambda row: bool(row["label"]))
        return {resolved(self._table.photo(row)): row for row in rows}

    def _fitted(self, photos: list[Listed], rows: list[Row]) -> Standing:
        spellings: dict[str, str] = {}
        for name in [*self.model_classes, *sorted({row["label"] for row in rows} - {""})]:
            spellings.setdefault(label_key(name), name)
        classes, index_of = list(spellings.values()), {key: at for at, key in enumerate(spellings)}
        labels = np.array([index_of.get(label_key(row["label"]), UNLABELLED) for row in rows], int)
        unfair = [
            photo.description.trained_on or row.get(IN_BULK) or (photo.identity in self._skipped and not row["label"])
            for photo, row in zip(photos, rows, strict=True)
        ]
        if not photos:
            raise ShipsightError("the folder has no photo that can be read")
        features = np.array([photo.description.features for photo in photos], np.float32)
        prior = np.zeros((len(photos), len(classes)))
        for row, photo in zip(prior, photos, strict=True):
            if photo.description.classification and not self._exemplars:
                row[: len(self.model_classes)] = photo.description.classification.probabilities
        kept, kept_labels = self._exemplars or (features[:0], labels[:0])
        known = Knowledge(kept, kept_labels, prior)
        guesses = Guesses.fitted(features, labels, np.flatnonzero([not flag for flag in unfair]), known)
        wrong, place_of = np.zeros(prior.shape, bool), {photo.identity: at for at, photo in enumerate(photos)}
        for identity, key in self._turned_down:
            if identity in place_of and key in index_of:
                wrong[place_of[identity], index_of[key]] = True
        return Standing(
            photos, rows, list(self._answers.values()), classes, guesses.ruling_out(wrong), wrong.sum(1) > 0
        )


def _proposal(path: str, answer: Prediction | None) -> Proposal:
    if not answer:
        return Proposal(path=path, proposed="", confidence=0, unknown=False, worth=1)
    return Proposal(**dict(answer) | {"path": path}, proposed=answer.label, worth=uncertainty(answer))
