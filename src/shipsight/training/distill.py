"""Teaches the small network what a model makes of labelled photos and of unlabelled footage."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.files import StrPath, as_paths
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.core.words import count, some
from shipsight.data.examples import Dataset, Example
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.sources import read_sources
from shipsight.data.splits import outside_groups_of
from shipsight.explanation.maps import as_map, extent_of
from shipsight.fitting.job import Sample, TeacherOutput, bursts_of, groups_of
from shipsight.inference.predict import Classified, classifications, classify
from shipsight.methods.default.mobile import MOBILE
from shipsight.model.model import Model
from shipsight.nn.locate import opened_out
from shipsight.recognizer import Recognizer
from shipsight.training.finder import with_finder_of
from shipsight.training.footage import Footage, is_footage, unlabelled_examples
from shipsight.training.run import Run
from shipsight.training.samples import Samples, samples_from


def distill(
    teacher: Recognizer,
    data: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    unlabelled: StrPath | Sequence[StrPath] = (),
    settings: Mapping[str, Any] | None = None,
    finder: bool = True,
    detector: StrPath | None = None,
    seed: int = 0,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Recognizer:
    """A video or a plain folder of photos in `data` counts as unlabelled, as does all of `unlabelled`."""
    source = teacher.model.in_torch().thorough()
    run = Run(MOBILE, settings or {}, out, seed, teacher.metadata.calibration.unknown_rate, weights, device, progress)
    if finder and source.finder and source.is_export:
        raise ShipsightError("an export can't hand on its finder; give the original model file, or add --no-finder")
    labelled = [path for path in as_paths(data) if not is_footage(path)]
    footage = Footage.at([path for path in as_paths(data) if path not in labelled] + as_paths(unlabelled))
    dataset = read_sources(labelled, images, teacher.classes) if labelled else Dataset()
    listed = {example.path.resolve() for example in dataset.examples}
    if strange := sorted({example.label for example in dataset.examples} - set(teacher.classes)):
        dataset.notes.append(f"Left out {some(strange)}, which the teacher doesn't know.")
        dataset.examples = [example for example in dataset.examples if example.label not in strange]

    with tempfile.TemporaryDirectory() as scratch:
        found = unlabelled_examples(footage, source, detector, Path(scratch), run.progress)
        dataset.examples += {item.path.resolve(): item for item in found if item.path.resolve() not in listed}.values()
        outputs, pseudo_labelled = _ask(source, dataset, run.progress)
        samples = samples_from(dataset, fingerprint_all(dataset, run.progress), teacher.classes)
        if len({sample.label for sample in samples.train}) < min(2, len(teacher.classes)):
            raise ShipsightError("distilling needs photos of at least two of the teacher's classes")
        taught = [
            replace(item, teacher_output=outputs[item.example], pseudo_labelled=item.example in pseudo_labelled)
            for item in samples.train
        ]
        marked = _marked_if_trained_on(source, taught + samples.val, samples)
        samples = replace(samples, train=marked[: len(taught)], val=marked[len(taught) :])
        student, student_outputs = run.fit(dataset, samples, teacher.metadata.framing)
    if finder and source.finder:
        student = with_finder_of(source, student, dataset, samples, student_outputs, run)
    # What the teacher was trained on has reached the student too.
    return run.finish(replace(student, training_photos=student.training_photos.joined(source.training_photos)))


def _marked_if_trained_on(teacher: Model, listed: list[Sample], samples: Samples) -> list[Sample]:
    fingerprints = [samples.fingerprints[item.digest] for item in listed]
    new = outside_groups_of(teacher.training_photos.among(fingerprints, bursts_of(listed)), groups_of(listed))
    return [replace(item, teacher_trained_on=not is_new) for item, is_new in zip(listed, new, strict=True)]


def _ask(teacher: Model, dataset: Dataset, progress: Progress) -> tuple[dict[Example, TeacherOutput], set[Example]]:
    """The teacher's output for each training example, and which it labelled. It drops those it calls unknown."""
    training = [example for example in dataset.examples if example.split in (None, "train")]
    # A teacher that gives no box of its own may still show where the subject is, in its saliency.
    (probe,) = classifications(teacher, [Crop(np.zeros((64, 64, 3), np.uint8))])
    results = classify(teacher, (example.crop for example in training), inspect=probe.box is None)
    outputs, pseudo_labelled, unknown = {}, set(), 0
    for example, item in zip(training, progress.track(results, "Asking the teacher", len(training)), strict=True):
        if isinstance(item, Unreadable):
            dataset.unreadable.append(item)
        elif example.label:
            outputs[example] = _teacher_output(item)
        elif item.prediction.unknown:
            unknown += 1
        else:
            example = replace(example, label=item.prediction.label)
            outputs[example] = _teacher_output(item)
            pseudo_labelled.add(example)
    dataset.examples = [*outputs, *(example for example in dataset.examples if example.split in ("val", "test"))]
    if pseudo_labelled or unknown:
        labelled = count(len(pseudo_labelled), "unlabelled photo")
        dataset.notes.append(f"The teacher labelled {labelled}, and left out {unknown} as unknown.")
    if not outputs:
        raise ShipsightError("there is no readable photo that the teacher recognises")
    return outputs, pseudo_labelled


def _teacher_output(item: Classified) -> TeacherOutput:
    box = extent_of(as_map(item.outputs["saliency"])) if "saliency" in item.outputs else item.classification.box
    return TeacherOutput(item.classification.probabilities, box and tuple(opened_out(torch.tensor([box]))[0].tolist()))
