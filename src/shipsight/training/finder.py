"""Gives a recogniser its own finder, with a least score and an estimate from photos that were held out."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.words import count
from shipsight.data.examples import Dataset
from shipsight.data.fingerprints import sketches_of
from shipsight.data.groups import renumbered
from shipsight.data.scenes import SceneSet, read_scenes
from shipsight.data.splits import hold_out
from shipsight.detection.general import GeneralDetector
from shipsight.detection.matching import finding, match
from shipsight.detection.own import OwnFinder
from shipsight.evaluation.outcome import detections_of
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.pretrained import Pretrained
from shipsight.inference.scenes import Search
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.methods.finder.settings import FinderConfig
from shipsight.methods.method import configured
from shipsight.model.metadata import FinderRecord
from shipsight.model.model import Model
from shipsight.model.training_photos import TrainingPhotos
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.runtime.torch_runtime import TorchRuntime
from shipsight.training.boxed_scenes import detected_scenes, drawn_scenes, zoomed_scenes
from shipsight.training.footage import Footage, spread_of_frames
from shipsight.training.judge import fit_judge
from shipsight.training.run import Run
from shipsight.training.samples import Samples

_HELD_OUT_SHARE, _MOST_HELD_OUT, _LEAST_HELD_OUT_TARGETS = 0.15, 200, 5
_USUAL_MIN_SCORE, _MIN_SCORES = 0.45, (0.33, 0.5)
# A finder that a detector taught is too sure of itself. About a third of what the detector doubts are targets.
_MIN_SCORES_FROM_FOOTAGE, _DOUBTS_A_TARGET = (0.5, 0.7), 3


class FinderTraining:
    """Making one checks all that can be checked before anything is trained."""

    def __init__(self, run: Run, settings: Mapping[str, Any], footage: Footage, detector: StrPath | None) -> None:
        self._run, self._progress, self._footage = run, run.progress, footage
        self._config = configured("the finder", FinderConfig, settings)
        self._weights().fill_backbone(build_backbone(self._config.backbone))
        self._detector = GeneralDetector(detector, run.progress) if footage else None

    def add_to(self, model: Model, dataset: Dataset, samples: Samples, outputs: HeldOutOutputs) -> Model:
        # Predicting shouldn't wait for accelerate to import.
        from shipsight.methods.finder.fit import fit_finder

        said = len(dataset.notes)
        photos = read_scenes([image for image in dataset.images if image.split != "test"], dataset, self._progress)
        drawn = drawn_scenes(photos, samples)
        unboxed = sorted(set(model.classes) - {label for scene in drawn for label in scene.labels})
        with tempfile.TemporaryDirectory() as scratch:
            detected = self._detected(dataset, len(drawn), Path(scratch))
            taught, held = split_scenes(drawn or detected, self._run.seed)
            taught += (detected if drawn else []) + zoomed_scenes(
                model, samples, outputs.boxes, unboxed, self._progress
            )
            if not any(scene.labels for scene in taught):
                raise ShipsightError("there is no box around a target to teach a finder with; add --no-finder")
            dataset.notes.append(_sources(taught))
            for note in dataset.notes[said:]:
                self._progress.say(note)

            config, job = self._config.fitted_to_boxes(taught), self._run.job(self._weights(), ".finder")
            job.leftovers.extend([job.log] if job.log else [])
            finds = sorted({label for scene in taught for label in scene.labels} & set(model.classes))
            record = FinderRecord(settings=config.model_dump(mode="json"), min_score=_USUAL_MIN_SCORE, finds=finds)
            model = replace(
                model.described(finder=record), finder=TorchRuntime(fit_finder(config, taught, job), job.device)
            )
            unseen = {scene.path for scene in held}
            model.network.judge = fit_judge(model, taught, outputs.remembered, unseen, self._progress)
            model = self._calibrated(model, held)
        return _remembering(model, photos).reporting(notes=dataset.notes, unreadable=dataset.unreadable)

    def _weights(self) -> Pretrained:
        return Pretrained(self._config.weights, "--set finder.weights=FILE, or train with --no-finder")

    def _detected(self, dataset: Dataset, first_group: int, scratch: Path) -> list[BoxedScene]:
        if not self._detector:
            return []
        boxed = {image.path.resolve() for image in dataset.images}
        frames = spread_of_frames(self._footage, self._config.frames, scratch, self._progress)
        scenes = read_scenes([item for item in frames if item.path.resolve() not in boxed], dataset, self._progress)
        return detected_scenes(scenes, self._detector, first_group, self._progress)

    def _calibrated(self, model: Model, held: list[BoxedScene]) -> Model:
        """The least score is where as many boxes are listed as there are targets.

        That balances misses and false alarms. It is not the best of anything, so the same photos give a fair estimate.
        """
        drawn = all(scene.boxed_by == "people" for scene in held)
        doubts = 0 if drawn else sum(len(scene.ignored) for scene in held)
        targets = sum(len(scene.boxes) for scene in held) + doubts // _DOUBTS_A_TARGET
        if targets < _LEAST_HELD_OUT_TARGETS:
            return model.reporting(finding_basis=_UNMEASURED)
        searched = Search(model, OwnFinder(model), _MIN_SCORES[0]).over(Crop(scene.path) for scene in held)
        found = [
            detections_of([] if isinstance(item, Unreadable) else item.scene.vessels)
            for item in self._progress.track(searched, "Checking the finder", len(held))
        ]
        scores = np.sort(np.concatenate([np.zeros(targets + 1), *(item.scores for item in found)]))[::-1]
        limits = _MIN_SCORES if drawn else _MIN_SCORES_FROM_FOOTAGE
        min_score = round(float(np.clip(scores[targets - 1 : targets + 1].mean(), *limits)), 3)
        assert model.metadata.finder
        model = model.described(finder=model.metadata.finder.model_copy(update={"min_score": min_score}))
        if not drawn:
            return model.reporting(finding_basis=_UNMEASURED)
        matched = [
            match(item.chosen(item.scores >= min_score), scene.boxes, scene.ignored, scene.group)
            for item, scene in zip(found, held, strict=True)
        ]
        basis = (
            f"Measured on {count(len(held), 'photo')} that the finder was not taught with. "
            "It assumes the same cameras and conditions as these photos."
        )
        return model.reporting(finding=finding(matched, min_score), finding_basis=basis)


_UNMEASURED = "Too few boxes were drawn by people to tell how much it finds. `evaluate --detect` measures it on some."


def with_finder_of(
    teacher: Model, student: Model, dataset: Dataset, samples: Samples, outputs: HeldOutOutputs, run: Run
) -> Model:
    """The finder is small already, and passes on as it is. The student needs a judge of its own."""
    student = replace(student.described(finder=teacher.metadata.finder), finder=teacher.finder)
    photos = read_scenes([image for image in dataset.images if image.split in (None, "train")], dataset, run.progress)
    scenes = sorted(drawn_scenes(photos, samples), key=lambda scene: scene.digest)
    student.network.judge = fit_judge(student, scenes, outputs.remembered, set(), run.progress)
    return student.reporting(
        finding_basis="It has its teacher's finder. `evaluate --detect` measures the two together."
    )


def split_scenes(scenes: Sequence[BoxedScene], seed: int) -> tuple[list[BoxedScene], list[BoxedScene]]:
    """Those to teach with and those to hold out, in whole groups and in order of content."""
    scenes = sorted(scenes, key=lambda scene: scene.digest)
    groups = np.array(renumbered(np.array([scene.group for scene in scenes])), int)
    is_val = np.array([scene.for_validation for scene in scenes], bool)
    held = is_val & ~np.isin(groups, groups[~is_val])
    if scenes and not held.any():
        # By boxes and not by photos, as one crowded photo may hold much of a class. Empty photos are a class too.
        rows = [(at, label) for at, scene in enumerate(scenes) for label in scene.labels or [" "]]
        places, labels = (
            np.array([at for at, _ in rows]),
            np.unique([label for _, label in rows], return_inverse=True)[1],
        )
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(scenes))
        held[places[hold_out(labels, groups[places], share, seed)]] = True
        held &= ~is_val
    return [scenes[at] for at in np.flatnonzero(~held & ~is_val)], [
        scenes[at] for at in np.flatnonzero(held)[:_MOST_HELD_OUT]
    ]


def _sources(scenes: list[BoxedScene]) -> str:
    kinds = {"people": "drawn", "detector": "model-labelled in footage", "zoom": "model-labelled by the zoom"}
    boxes = {
        words: sum(len(scene.boxes) for scene in scenes if scene.boxed_by == kind) for kind, words in kinds.items()
    }
    listed = ", ".join(f"{number:,} {words}" for words, number in boxes.items() if number)
    return f"Teaching the finder with {count(len(scenes), 'photo')}. Their boxes: {listed}."


def _remembering(model: Model, photos: SceneSet) -> Model:
    """So that `evaluate --detect` knows the whole photos again."""
    trained = [at for at, image in enumerate(photos.images) if image.split != "val"]
    if not trained:
        return model
    sketches = sketches_of([photos.fingerprints[at] for at in trained])
    whole = TrainingPhotos.of(sketches, photos.grouping.bursts[trained], sketches[:0])
    return replace(model, training_photos=model.training_photos.joined(whole))
