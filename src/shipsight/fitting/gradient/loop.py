"""The one gradient loop. It runs a method's stages, in one process or in several under torchrun."""

import math
import time
from contextlib import nullcontext

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn

from shipsight.core.outputs import write_whole
from shipsight.fitting.gradient.checkpoint import Checkpoint, Measurement, checkpoint_path
from shipsight.fitting.gradient.optimizers import (
    make_optimizer,
    optimizer_tensors,
    rate_at,
    restore_optimizer,
    set_rate,
)
from shipsight.fitting.gradient.plan import AUGMENTING, Plan, diverged
from shipsight.fitting.gradient.stages import Inputs, Stage

CHECKPOINT_SECONDS = 60
_MEASUREMENTS_PER_STAGE, _MOST_STEPS_UNMEASURED = 8, 1000


class _Objective(nn.Module):
    """Puts a stage's whole loss inside one forward call, which is what DistributedDataParallel synchronises."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.learning = nn.ModuleList(stage.learning)
        self._loss = stage.loss

    def forward(self, inputs: Inputs, labels: Tensor, step: int) -> Tensor:
        return self._loss(inputs, labels, step)


class Trainer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.network, self.job = plan, plan.network, plan.job
        self.checkpoint_path = checkpoint_path(plan.job, plan.config, plan.batches_per_step, plan.contents())
        plan.job.leftovers.extend(filter(None, [self.checkpoint_path]))
        self.state = self._resumed()

    def run(self) -> None:
        """The last step is kept. If the validation photos chose one, they could not also give an honest estimate."""
        for index in range(self.state.position.stage, len(self.plan.stages)):
            self._run_stage(index)

    def _run_stage(self, index: int) -> None:
        stage, position, accelerator = self.plan.stages[index], self.state.position, self.plan.accelerator
        steps, feed = self.plan.steps(index), self.plan.begin(index, position.step)
        objective = accelerator.prepare(_Objective(stage))
        optimizer = make_optimizer(stage, objective.parameters(), self.plan.weight_decay, self.plan.decoupled_decay)
        restore_optimizer(optimizer, self.state.optimizer)
        measure_every = max(1, min(steps // _MEASUREMENTS_PER_STAGE, _MOST_STEPS_UNMEASURED))
        saved = time.monotonic()

        for step in self.job.progress.track(range(position.step, steps), stage.name, steps - position.step):
            rate = stage.learning_rate * rate_at(step / steps, self.plan.schedule)
            set_rate(optimizer, rate)
            first = step * self.plan.batches_per_step
            own = range(first, first + self.plan.batches_per_step)[
                accelerator.process_index :: accelerator.num_processes
            ]
            total = torch.zeros((), device=self.job.device)
            for number in own:
                random = np.random.default_rng([self.job.seed, index, AUGMENTING, number])
                torch.manual_seed(random.integers(2**63))  # for dropout
                with nullcontext() if number == own[-1] else accelerator.no_sync(objective):
                    total += self.plan.backward(objective, *feed(number, random), step, len(own))
            loss = float(accelerator.reduce(total, "mean"))
            if not math.isfinite(loss):
                raise diverged(stage, step)
            optimizer.step()
            optimizer.zero_grad()

            position.step = step + 1
            position.losses.append(loss)
            if (steps - position.step) % measure_every == 0:
                self._measure(stage, rate)
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                self.state.optimizer = optimizer_tensors(optimizer)
                self._save()
                saved = time.monotonic()

        position.stage, position.step, self.state.optimizer = index + 1, 0, {}
        self._save()
        accelerator.free_memory()

    def _measure(self, stage: Stage, rate: float) -> None:
        position = self.state.position
        line = Measurement(stage=stage.name, step=position.step, learning_rate=rate, loss=np.mean(position.losses))
        position.history.append(self.plan.validate(stage, line))
        position.losses = []
        if self.job.log:
            log = "".join(item.model_dump_json() + "\n" for item in position.history)
            write_whole(self.job.log, log.encode())

    def _resumed(self) -> Checkpoint:
        path = self.checkpoint_path
        (state,) = broadcast_object_list([Checkpoint.read(path) if path and path.exists() else Checkpoint()])
        if state.network:
            self.network.load_state_dict(state.network)
            self.job.progress.say(f"Resuming from {path}.")
        return state

    def _save(self) -> None:
        if self.checkpoint_path:
            self.state.network = self.network.state_dict()
            self.state.write(self.checkpoint_path)
