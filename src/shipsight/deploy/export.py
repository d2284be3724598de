"""Writes a model as one ONNX file, and only once it has been checked against the original."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from shipsight.core.backend import Backend, Reading
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.images import load_photo
from shipsight.core.metrics import balancing_weights
from shipsight.core.onnx_files import ONNX_SIGNATURE, open_session
from shipsight.core.outputs import check_destination, write_whole
from shipsight.core.progress import Progress
from shipsight.core.results import ExportReport
from shipsight.data.drawings import KINDS, draw
from shipsight.data.examples import Dataset
from shipsight.data.groups import assign_groups, find_copies
from shipsight.data.sources import Sources
from shipsight.deploy.graph import finish, trace
from shipsight.recognizer.evaluation import examples_to_evaluate, new_to_model
from shipsight.recognizer.onnx_backend import OnnxBackend
from shipsight.recognizer.recognizer import Cut, Recognizer
from shipsight.recognizer.torch_backend import TorchBackend

MOST_LOSS = 0.01
_SHAPES = [(320, 200), (800, 240), (200, 330), (1100, 700)]
_TOLERANCE, _LEAST_INT8_OVERLAP = 0.02, 0.8
_DRAWINGS_FOR_INT8, _RANGE_PHOTOS = 32, 64


def export(
    recognizer: Recognizer, path: Path, int8: bool, data: Sources | None, images: StrPath | None, progress: Progress
) -> ExportReport:
    check_destination(path, ONNX_SIGNATURE, "export")
    exact = TorchBackend(deepcopy(recognizer.model), torch.device("cpu"))
    exact.model.network.use_precision(torch.float32)
    metadata, side = recognizer.metadata, recognizer.metadata.preprocessing.working_side
    dataset, new = _with_new_marked(recognizer, data, images, progress) if data else (Dataset(), np.zeros(0, bool))
    photos: list[Cut] = [(example.path, example.region) for example in dataset.examples]
    labels = np.array([example.label for example in dataset.examples], object)
    taught = np.isin(labels, recognizer.classes)
    if data and not taught.any():
        raise ShipsightError("no photo in --data is of a class that the model knows")

    def read(backend: Backend, cuts: Sequence[Cut], task: str) -> tuple[list[Reading], float]:
        began = time.perf_counter()
        readings = backend.run_over(cuts, lambda cut: load_photo(*cut, side).pixels, backend.read)
        return list(progress.track(readings, task, len(cuts))), len(cuts) / (time.perf_counter() - began)

    progress.say("Tracing the network.")
    traced = trace(exact.model)
    content = finish(traced, metadata, recognizer.seen)
    exported = OnnxBackend(open_session(content))
    probes = _drawings(len(_SHAPES)) + photos[: len(_SHAPES)]
    _check_same(read(exact, probes, "Checking")[0], read(exported, probes, "Checking")[0])

    cuts = photos or _drawings(_DRAWINGS_FOR_INT8 if int8 else len(_SHAPES))
    original, original_rate = read(recognizer.backend, cuts, "Running the original")
    if int8:
        from shipsight.deploy.quantise import corrections, quantised

        spread = photos[:: max(1, len(photos) // _RANGE_PHOTOS)]
        traced = quantised(traced, (load_photo(*cut, side).pixels for cut in spread) if photos else None)
        exported = OnnxBackend(open_session(finish(traced, metadata, recognizer.seen)))
    changed, rate = read(exported, cuts, "Running the export")
    if int8:
        content = finish(traced, metadata, recognizer.seen, *corrections(original, changed))

    before, after = (np.array([reading.probabilities for reading in part]) for part in (original, changed))
    # Any fair copy of a model names its training photos rightly, so they set ranges but can't judge it.
    judges = new if photos else np.ones(len(cuts), bool)
    report = ExportReport(
        int8=int8,
        megabytes=len(content) / 1e6,
        photos=judges.sum(),
        on_drawings=not photos,
        left_out=(~judges).sum(),
        agreement=np.mean((before.argmax(1) == after.argmax(1))[judges]) if judges.any() else None,
        photos_per_second=rate,
        original_photos_per_second=original_rate,
        unreadable=dataset.unreadable,
    )
    if (counted := taught & new).any():
        names, weights = np.array(recognizer.classes, object), balancing_weights(labels[counted])
        was, now = (
            float(np.average((names[part.argmax(1)] == labels)[counted], weights=weights)) for part in (before, after)
        )
        report.original_macro_accuracy, report.macro_accuracy = was, now
        if int8 and was - now > MOST_LOSS + 1e-9:
            raise ShipsightError(
                f"quantising lowers macro accuracy from {was:.1%} to {now:.1%}, over a point; export without --int8"
            )
    overlaps = np.minimum(before, after).sum(1)
    if int8 and overlaps[judges if judges.any() else ~judges].mean() < _LEAST_INT8_OVERLAP:
        raise ShipsightError("the quantised model disagrees with the original; export without --int8")
    write_whole(path, content)
    return report


def _with_new_marked(
    recognizer: Recognizer, data: Sources, images: StrPath | None, progress: Progress
) -> tuple[Dataset, np.ndarray]:
    dataset, fingerprints = examples_to_evaluate(data, None, images, recognizer.classes, progress)
    groups = assign_groups(dataset.examples, fingerprints, find_copies(fingerprints))
    return dataset, new_to_model(recognizer.seen.among(fingerprints), groups)


def _drawings(number: int) -> list[Cut]:
    return [(draw(KINDS[at % len(KINDS)], at, _SHAPES[at % len(_SHAPES)]), None) for at in range(number)]


def _check_same(original: list[Reading], exported: list[Reading]) -> None:
    """Both ran in float32, so any real difference is a fault in the graph."""
    for old, new in zip(original, exported, strict=True):
        pairs = [
            (old.probabilities, new.probabilities),
            (old.box or 0, new.box or 0),
            (old.unknown_score / 10, new.unknown_score / 10),
        ]
        if not all(np.allclose(first, second, atol=_TOLERANCE, rtol=_TOLERANCE) for first, second in pairs):
            raise ShipsightError("the exported graph disagrees with the original, so it was not written")
