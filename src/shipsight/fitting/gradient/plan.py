"""What a gradient run consists of: its processes, its stages, and their batches and lengths."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.core.parallel import under_torchrun
from shipsight.fitting.gradient.checkpoint import Measurement
from shipsight.fitting.gradient.optimizers import Schedule
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import Config
from shipsight.nn.precision import mixed_precision

# Separate streams of random numbers within a stage.
SAMPLING, AUGMENTING = range(2)

# A batch's inputs and labels, from its number and its own random numbers.
Feed = Callable[[int, np.random.Generator], tuple[Inputs, Tensor]]


class Plan(ABC):
    schedule: Schedule
    weight_decay: float
    decoupled_decay = True
    precision = torch.float32

    def __init__(self, network: nn.Module, config: Config, job: Job, stages: Sequence[Stage], batches: int = 1) -> None:
        """A step takes at least `batches`, and as many from each process."""
        self.accelerator = Accelerator(cpu=under_torchrun() and job.device.type == "cpu", device_placement=False)
        self.network, self.config, self.job, self.stages = network.to(job.device), config, job, stages
        processes = self.accelerator.num_processes
        self.batches_per_step = processes * math.ceil(batches / processes)

    @abstractmethod
    def contents(self) -> list[object]:
        """All that the data decides of the run, as JSON can hold it."""

    @abstractmethod
    def steps(self, index: int) -> int: ...

    @abstractmethod
    def begin(self, index: int, step: int) -> Feed:
        """Readies a stage, which may be resuming."""

    def validate(self, stage: Stage, line: Measurement) -> Measurement:
        """Adds figures for held-out data, where they come cheaply."""
        return line

    def train_only(self, stage: Stage) -> None:
        self.network.eval().requires_grad_(False)
        for module in stage.learning:
            module.train().requires_grad_(True)

    def backward(self, objective: Callable[..., Tensor], inputs: Inputs, labels: Tensor, step: int, of: int) -> Tensor:
        with mixed_precision(self.job.device, self.precision):
            loss = objective(inputs, labels.to(self.job.device), step) / of
        self.accelerator.backward(loss)
        return loss.detach()


def diverged(stage: Stage, step: int) -> ShipsightError:
    return ShipsightError(
        f"training stopped because the loss is no longer finite ({stage.name.lower()}, step {step + 1}); "
        f"set that stage's learning rate well below {stage.learning_rate:g}"
    )
