"""Trains the finder on the shared gradient loop."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from accelerate.utils import broadcast
from torch import Tensor, nn

from shipsight.fitting.gradient.loop import Trainer
from shipsight.fitting.gradient.plan import Feed, Plan
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.job import Job
from shipsight.methods.finder.crops import CropSampler
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.methods.finder.settings import FinderConfig, finder_network
from shipsight.nn.dense_loss import dense_loss
from shipsight.nn.folding import fold_batch_norms
from shipsight.nn.networks.finder import FinderNetwork
from shipsight.runtime.torch_runtime import TorchBatcher

_LEAST_BATCH = 4
_MINING_AT, _MINED, _MINED_A_SCENE = 0.3, 400, 20


class _Learner(nn.Module):
    """Holds the mined false alarms beside the weights, so that a checkpoint has both."""

    false_alarms: Tensor

    def __init__(self, finder: FinderNetwork) -> None:
        super().__init__()
        self.finder = finder
        self.register_buffer("false_alarms", torch.full((_MINED, 5), -1.0))


class _FinderPlan(Plan):
    network: _Learner
    config: FinderConfig
    schedule, weight_decay = "trapezoid", 0.05

    def __init__(self, finder: FinderNetwork, config: FinderConfig, job: Job, scenes: Sequence[BoxedScene]) -> None:
        detector = finder.detector
        stage = Stage(
            "Teaching the finder",
            [detector],
            loss=lambda inputs, boxes, step: dense_loss(detector(*inputs), boxes),
            logits=None,
            optimizer="muon",
            learning_rate=config.learning_rate,
            steps=config.steps,
            rates=[(detector.stages, config.backbone_share or 0)],
        )
        super().__init__(_Learner(finder), config, job, [stage])
        self._scenes, self._finder = scenes, finder

    def contents(self) -> list[object]:
        return [(item.digest, item.labels, item.boxes.round().tolist(), len(item.ignored)) for item in self._scenes]

    def steps(self, index: int) -> int:
        return self.stages[index].steps or 0

    def begin(self, index: int, step: int) -> Feed:
        stage, crop, processes = self.stages[index], self._finder.crop, self.batches_per_step
        sampler = CropSampler(self._scenes, self._finder.sides[0], crop)
        batch_size = max(_LEAST_BATCH, math.ceil((self.config.batch_size or 0) / processes))
        self.train_only(stage)

        def feed(number: int, random: np.random.Generator) -> tuple[Inputs, Tensor]:
            if number // processes == int(_MINING_AT * self.steps(index)):
                self._mine(self.steps(index) // 20)
                self.train_only(stage)
            mined = self.network.false_alarms.cpu().double().numpy()
            pixels, boxes = sampler.batch(batch_size, mined[mined[:, 0] >= 0], random)
            return (pixels.to(self.job.device),), boxes

        return feed

    def _mine(self, most_scenes: int) -> None:
        """Only in whole scenes. A photo of one subject often has others that have no box."""
        broadcast(list(self.network.eval().buffers()))
        complete = [index for index, scene in enumerate(self._scenes) if scene.boxed_by != "zoom"][:most_scenes]

        def search(index: int, pixels: np.ndarray) -> np.ndarray:
            found = self._finder.search(self._finder.pyramid(torch.from_numpy(pixels).to(self.job.device)))
            boxes, scores = (part[:_MINED_A_SCENE].cpu().numpy() for part in found)
            boxes = boxes * self._scenes[index].size[0] / pixels.shape[1]
            rows = np.column_stack([scores, np.full(len(scores), index), boxes])
            return rows[self._scenes[index].false_alarms_among(boxes)]

        searched = TorchBatcher(self.job.device).map(
            complete,
            lambda index: (index, self._scenes[index].pixels(self._finder.sides[0])),
            lambda batch: [search(*item) for item in batch],
        )
        rows = np.concatenate([np.empty((0, 6)), *searched])
        worst = torch.from_numpy(rows[np.argsort(-rows[:, 0], kind="stable")[:_MINED], 1:])
        self.network.false_alarms[: len(worst)] = worst


def fit_finder(config: FinderConfig, scenes: Sequence[BoxedScene], job: Job) -> FinderNetwork:
    """`scenes` are in order of content. The network comes back ready for inference."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(job.seed)
        finder = finder_network(config, job.weights)
        Trainer(_FinderPlan(finder, config, job, scenes)).run()
    broadcast(list(finder.buffers()))
    fold_batch_norms(finder)
    return finder.eval()
