"""What a gradient run consists of: its processes, its photos, and each stage's batches and length."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from shipsight.core.parallel import under_torchrun
from shipsight.data.splits import hold_out
from shipsight.fitting.gradient.loader import Pictures, StageLoader
from shipsight.fitting.gradient.sampling import BalancedSampler, PairSampler
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.job import Job, groups_of, labels_of
from shipsight.fitting.settings import GradientConfig
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.precision import mixed_precision
from shipsight.runtime.devices import fastest_precision

# Separate streams of random numbers within a stage.
SAMPLING, AUGMENTING, FIXED_VIEWS = range(3)


class Plan:
    def __init__(self, network: Classifier, config: GradientConfig, job: Job, stages: Sequence[Stage]) -> None:
        self.accelerator = Accelerator(cpu=under_torchrun() and job.device.type == "cpu", device_placement=False)
        self.network, self.config, self.job, self.stages = network.to(job.device), config, job, stages
        self.precision = (
            fastest_precision(job.device) if config.precision == "auto" else getattr(torch, config.precision)
        )
        processes = self.accelerator.num_processes
        self.batches_per_step = processes * math.ceil(config.accumulate / processes)

        # Originals are split first. Augmented views are made later, and only of the training part.
        train, val = job.train, job.val
        if not val:
            held = hold_out(labels_of(train), groups_of(train), config.validation_share, job.seed)
            train, val = ([job.train[at] for at in np.flatnonzero(mask)] for mask in (~held, held))
        self.train, self.val, self.labels = train, val, labels_of(train + val)
        self.val_positions = np.arange(len(train), len(self.labels))
        self.pictures = Pictures(train + val, network, job.progress)

    def backward(self, objective: Callable[..., Tensor], inputs: Inputs, at: np.ndarray, step: int, of: int) -> Tensor:
        with mixed_precision(self.job.device, self.precision):
            loss = objective(inputs, torch.from_numpy(self.labels[at]).to(self.job.device), step) / of
        self.accelerator.backward(loss)
        return loss.detach()

    def annotated(self, stage: Stage, inputs: Inputs, positions: np.ndarray) -> Inputs:
        if stage.annotate is None:
            return inputs
        return *inputs, torch.stack([stage.annotate(self.train[at]) for at in positions]).to(self.job.device)

    def loader(self, stage: Stage) -> StageLoader:
        """Also freezes all that the stage doesn't train."""
        self.network.eval().requires_grad_(False)
        for module in stage.learning:
            module.train().requires_grad_(True)
        return StageLoader(stage, self.pictures, self.network, self.config, self.precision)

    def sampler(self, index: int) -> PairSampler | BalancedSampler:
        kind = PairSampler if self.stages[index].pairs else BalancedSampler
        return kind(labels_of(self.train), self.config.batch_size, (self.job.seed, index, SAMPLING))

    def steps(self, index: int) -> int:
        stage, photos_per_step = self.stages[index], self.sampler(index).batch_size * self.batches_per_step
        return stage.steps or math.ceil((stage.epochs or 0) * len(self.train) / photos_per_step)
