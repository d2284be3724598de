"""Teaches the recogniser the finder's false alarms, so that it can overrule them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from shipsight.core.progress import Progress
from shipsight.detection.framing import framed
from shipsight.detection.own import OwnFinder
from shipsight.fitting.job import Sample
from shipsight.inference.scenes import is_nameable, scene_side
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.model.model import Model
from shipsight.nn.judge import Judge

_MOST_SCENES, _A_SCENE, _MOST, _LEAST = 80, 2, 64, 8


def fit_judge(
    model: Model, scenes: Sequence[BoxedScene], remembered: list[Sample], unseen: set[Path], progress: Progress
) -> Judge | None:
    """The `unseen` paths are held out. There is no judge where the finder makes too few false alarms to learn from."""
    network, finder, batcher = model.network, OwnFinder(model), model.runtime.batcher
    complete = [scene for scene in scenes if scene.boxed_by == "people"][:_MOST_SCENES]

    def false_alarms(scene: BoxedScene) -> list[tuple[float, np.ndarray]]:
        pixels = scene.pixels(scene_side(model))
        boxes, scores = finder.find(pixels, 0)
        wrong = scene.false_alarms_among(boxes * np.tile(scene.size, 2)) & is_nameable(model, pixels, boxes)
        return [
            (scores[at], framed(pixels, boxes, at, model.metadata.framing))
            for at in np.flatnonzero(wrong)[:_A_SCENE].tolist()
        ]

    def embed(crops: list[Tensor]) -> list[Tensor]:
        embeddings = network.network([crop.to(network.network.mean.device) for crop in crops]).embedding
        return list(network.novelty.directions(embeddings))

    found = progress.track(batcher.each(complete, false_alarms), "Collecting false alarms", len(complete))
    worst = sorted((item for part in found for item in part), key=lambda item: -item[0])[:_MOST]
    targets = network.novelty.memory[[sample.example.path not in unseen for sample in remembered]]
    if min(len(worst), len(targets)) < _LEAST:
        return None
    embedded = batcher.map((crop for _, crop in worst), torch.from_numpy, embed)
    return Judge.fitted(targets, torch.stack(list(progress.track(embedded, "Teaching the judge", len(worst)))))
