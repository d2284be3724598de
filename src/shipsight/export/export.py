"""Writes a model as one ONNX file, and only once it has been checked against the original."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from shipsight.core.boxes import overlaps
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.images import Crop, load_photo
from shipsight.core.outputs import check_destination, write_whole
from shipsight.core.progress import Progress
from shipsight.data.drawings import KINDS, draw
from shipsight.data.examples import Dataset, Sources
from shipsight.data.groups import Grouping
from shipsight.evaluation.labelled_set import LabelledSet, read_labelled_set
from shipsight.export.graph import encoder_nodes, finish, trace
from shipsight.export.results import ExportReport
from shipsight.export.scene_graph import trace_finder
from shipsight.inference.classification import Classification
from shipsight.inference.predict import classifications
from shipsight.metrics import balancing_weights
from shipsight.model.model import Model
from shipsight.model.onnx_file import finder_in
from shipsight.runtime.base import Runtime
from shipsight.runtime.devices import CPU
from shipsight.runtime.onnx_runtime import ONNX_SIGNATURE, OnnxRuntime
from shipsight.runtime.torch_runtime import TorchRuntime

MOST_LOSS = 0.01
_SHAPES = [(320, 200), (800, 240), (200, 330), (1100, 700)]
_TOLERANCE, _LEAST_INT8_OVERLAP = 0.02, 0.8
_DRAWINGS_FOR_INT8, _RANGE_PHOTOS = 32, 64
_DISAGREES = "the exported graph disagrees with the original, so it was not written"
_NO_PHOTOS = LabelledSet(Dataset(), [], Grouping([], np.zeros(0, int), np.zeros(0, int)))


def export(
    model: Model, path: Path, int8: bool, data: Sources | None, images: StrPath | None, progress: Progress
) -> ExportReport:
    check_destination(path, ONNX_SIGNATURE, "export")
    model = model.in_torch()
    exact = replace(model, runtime=TorchRuntime(deepcopy(model.network), CPU, torch.float32))
    given = read_labelled_set(data, None, images, model.classes, progress) if data else _NO_PHOTOS
    photos, labels, new = given.crops, given.names, given.new_to(model)
    taught = np.isin(labels, model.classes)
    if data and not taught.any():
        raise ShipsightError("no photo in --data is of a class that the model knows")

    def run(variant: Model, crops: Sequence[Crop], task: str) -> tuple[list[Classification], float]:
        began = time.perf_counter()
        results = list(progress.track(classifications(variant, crops), task, len(crops)))
        return results, len(crops) / (time.perf_counter() - began)

    progress.say("Tracing the network.")
    traced = trace(exact.network)
    finder = deepcopy(model.finder_network).cpu() if model.finder else None
    traced_finder = trace_finder(finder, model.metadata) if finder else None
    content = finish(traced, traced_finder, model)
    exported = replace(model, runtime=(runtime := OnnxRuntime(content)))
    probes = _drawings(len(_SHAPES)) + photos[: len(_SHAPES)]
    _check_same(run(exact, probes, "Checking")[0], run(exported, probes, "Checking")[0])
    if model.metadata.calibration.early_exit:
        _check_same(run(exact.thorough(), probes, "Checking")[0], run(exported.thorough(), probes, "Checking")[0])
    if finder:
        _check_same_boxes(TorchRuntime(finder, CPU), finder_in(runtime), probes)

    crops = photos or _drawings(_DRAWINGS_FOR_INT8 if int8 else len(_SHAPES))
    original, original_rate = run(model, crops, "Running the original")
    if int8:
        from shipsight.export.corrections import corrections
        from shipsight.runtime.quantise import quantised

        spread, side = photos[:: max(1, len(photos) // _RANGE_PHOTOS)], model.metadata.preprocessing.working_side
        pictures = (load_photo(*crop, side).pixels for crop in spread) if photos else None
        traced = quantised(traced, encoder_nodes(traced, exact.network), pictures)
        exported = replace(model, runtime=OnnxRuntime(finish(traced, None, model)))
    changed, rate = run(exported, crops, "Running the export")
    if int8:
        content = finish(traced, traced_finder, model, *corrections(original, changed))

    before, after = (np.array([item.probabilities for item in part]) for part in (original, changed))
    # Any fair copy of a model names its training photos rightly, so they set ranges but can't judge it.
    judges = new if photos else np.ones(len(crops), bool)
    report = ExportReport(
        int8=int8,
        megabytes=len(content) / 1e6,
        photos=judges.sum(),
        on_drawings=not photos,
        left_out=(~judges).sum(),
        agreement=np.mean((before.argmax(1) == after.argmax(1))[judges]) if judges.any() else None,
        photos_per_second=rate,
        original_photos_per_second=original_rate,
        unreadable=given.dataset.unreadable,
    )
    if (counted := taught & new).any():
        names, weights = np.array(model.classes, object), balancing_weights(labels[counted])
        was, now = (
            float(np.average((names[part.argmax(1)] == labels)[counted], weights=weights)) for part in (before, after)
        )
        report.original_macro_accuracy, report.macro_accuracy = was, now
        if int8 and was - now > MOST_LOSS + 1e-9:
            raise ShipsightError(
                f"quantising lowers macro accuracy from {was:.1%} to {now:.1%}, over a point; export without --int8"
            )
    shared = np.minimum(before, after).sum(1)
    if int8 and shared[judges if judges.any() else ~judges].mean() < _LEAST_INT8_OVERLAP:
        raise ShipsightError("the quantised model disagrees with the original; export without --int8")
    write_whole(path, content)
    return report


def _drawings(number: int) -> list[Crop]:
    return [Crop(draw(KINDS[at % len(KINDS)], at, _SHAPES[at % len(_SHAPES)])) for at in range(number)]


def _check_same(original: list[Classification], exported: list[Classification]) -> None:
    """Both ran in float32, so any real difference is a fault in the graph."""
    for old, new in zip(original, exported, strict=True):
        pairs = [
            (old.probabilities, new.probabilities),
            (old.box or 0, new.box or 0),
            (old.unknown_score / 10, new.unknown_score / 10),
        ]
        if not all(np.allclose(first, second, atol=_TOLERANCE, rtol=_TOLERANCE) for first, second in pairs):
            raise ShipsightError(_DISAGREES)


def _check_same_boxes(original: Runtime, exported: Runtime, probes: list[Crop]) -> None:
    """Rounding can tip which of two near boxes is kept, so most of the surest must agree, but not all."""
    agreed = []
    for pixels in (load_photo(*crop).pixels for crop in probes):
        (old,), (new,) = original.run([pixels]), exported.run([pixels])
        if old["scores"][0] > 0.2:
            alike = (overlaps(old["boxes"][0], new["boxes"]) > 0.8) & (abs(new["scores"] - old["scores"][0]) < 0.05)
            agreed.append(alike.any())
    if 2 * sum(agreed) < len(agreed):
        raise ShipsightError(_DISAGREES)
