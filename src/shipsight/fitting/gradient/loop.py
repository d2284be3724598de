"""The one gradient loop. It runs a method's stages, in one process or in several under torchrun."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch
import torch.nn.functional as F
from accelerate.utils import broadcast, broadcast_object_list, gather_object
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.core.outputs import write_whole
from shipsight.core.words import count, duration
from shipsight.data.splits import balanced_sample
from shipsight.fitting.gradient.checkpoint import Checkpoint, Measurement, checkpoint_path
from shipsight.fitting.gradient.eta import seconds_remaining
from shipsight.fitting.gradient.loader import StageLoader
from shipsight.fitting.gradient.optimizers import make_optimizer, optimizer_tensors, rate_at, restore_optimizer
from shipsight.fitting.gradient.plan import AUGMENTING, FIXED_VIEWS, Plan
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.held_out import MEMORY_SIZE, HeldOutOutputs
from shipsight.fitting.job import groups_of, labels_of
from shipsight.metrics import macro_accuracy
from shipsight.nn.precision import mixed_precision
from shipsight.runtime.devices import set_precision

CHECKPOINT_SECONDS = 60
_MEASUREMENTS_PER_STAGE, _MOST_STEPS_UNMEASURED = 8, 1000
_INITIALISING_PHOTOS = 256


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
        self.plan, self.network, self.config, self.job = plan, plan.network, plan.config, plan.job
        self.checkpoint_path = checkpoint_path(plan.job, plan.config, self.plan.batches_per_step)
        plan.job.leftovers.extend(filter(None, [self.checkpoint_path]))
        self.state = self._resumed()

    def run(self) -> HeldOutOutputs:
        if self.job.progress.visible:
            size, expected = (
                "×".join(map(str, self.network.size)),
                duration(seconds_remaining(self.plan, self.state.position)),
            )
            self.job.progress.say(
                f"Validating on {count(len(self.plan.val), 'photo')}, at {size}. Expect about {expected}."
            )
        for index in range(self.state.position.stage, len(self.plan.stages)):
            self._run_stage(index)
        # The last step is kept. If the validation photos chose one, they could not also give an honest estimate.
        return self._held_out_outputs()

    def _run_stage(self, index: int) -> None:
        stage, position, accelerator = self.plan.stages[index], self.state.position, self.plan.accelerator
        steps, seed = self.plan.steps(index), (self.job.seed, index)
        sampler, loader = self.plan.sampler(index), self.plan.loader(stage)
        if position.step < steps:
            loader.fix_views(len(self.plan.train), len(self.plan.labels), (*seed, FIXED_VIEWS), self.job.progress)
        if stage.initialise and not position.step:
            self._initialise(stage, loader)
        objective = accelerator.prepare(_Objective(stage))
        optimizer = make_optimizer(stage, objective.parameters(), self.config.weight_decay)
        restore_optimizer(optimizer, self.state.optimizer)
        measure_every = max(1, min(steps // _MEASUREMENTS_PER_STAGE, _MOST_STEPS_UNMEASURED))
        saved = time.monotonic()

        for step in self.job.progress.track(range(position.step, steps), stage.name, steps - position.step):
            rate = optimizer.param_groups[0]["lr"] = stage.learning_rate * rate_at(step / steps, self.config.schedule)
            first = step * self.plan.batches_per_step
            own = range(first, first + self.plan.batches_per_step)[
                accelerator.process_index :: accelerator.num_processes
            ]
            total = torch.zeros((), device=self.job.device)
            for number in own:
                random = np.random.default_rng([*seed, AUGMENTING, number])
                torch.manual_seed(random.integers(2**63))  # for dropout
                positions = sampler(number)
                with nullcontext() if number == own[-1] else accelerator.no_sync(objective):
                    inputs = self.plan.annotated(stage, loader.augmented(positions, random), positions)
                    total += self.plan.backward(objective, inputs, positions, step, len(own))
            loss = float(accelerator.reduce(total, "mean"))
            if not math.isfinite(loss):
                raise _diverged(stage, step)
            optimizer.step()
            optimizer.zero_grad()

            position.step = step + 1
            position.losses.append(loss)
            if (steps - position.step) % measure_every == 0:
                self._measure(stage, loader, rate)
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                self.state.optimizer = optimizer_tensors(optimizer)
                self._save()
                saved = time.monotonic()

        position.stage, position.step, self.state.optimizer = index + 1, 0, {}
        self._save()
        accelerator.free_memory()

    @torch.no_grad()
    def _initialise(self, stage: Stage, loader: StageLoader) -> None:
        assert stage.initialise
        few = balanced_sample(labels_of(self.plan.train), max(_INITIALISING_PHOTOS, 4 * len(self.job.classes)))
        parts = np.array_split(few, math.ceil(len(few) / self.config.batch_size))
        self.network.eval()
        stage.initialise(
            (self.plan.annotated(stage, loader.plain(at), at), torch.from_numpy(self.plan.labels[at])) for at in parts
        )
        for module in stage.learning:
            module.train()

    def _measure(self, stage: Stage, loader: StageLoader, rate: float) -> None:
        position = self.state.position
        line = Measurement(stage=stage.name, step=position.step, learning_rate=rate, loss=np.mean(position.losses))
        if (classify := stage.logits) and self.plan.val:
            (logits,) = self._outputs(self.plan.val_positions, lambda at: (classify(loader.plain(at)),))
            if not logits.isfinite().all():
                raise _diverged(stage, position.step)
            labels = labels_of(self.plan.val)
            line.val_photos, line.val_loss = len(logits), float(F.cross_entropy(logits, torch.from_numpy(labels)))
            line.val_macro_accuracy, _ = macro_accuracy(labels, logits.argmax(1).numpy(), groups_of(self.plan.val))
            for module in stage.learning:
                module.train()
        position.history.append(line)
        position.losses = []
        if self.job.out:
            log = "".join(item.model_dump_json() + "\n" for item in position.history)
            write_whole(self.job.out.with_name(f"{self.job.out.name}.metrics.jsonl"), log.encode())

    @torch.no_grad()
    def _outputs(self, positions: np.ndarray, compute: Callable[[np.ndarray], Sequence[Tensor]]) -> list[Tensor]:
        """Shares whole batches among the processes, with no padding, so each photo is counted once."""
        self.network.eval()
        broadcast(list(self.network.buffers()))
        size, accelerator = self.config.batch_size, self.plan.accelerator
        starts = range(0, len(positions), size)[accelerator.process_index :: accelerator.num_processes]
        with mixed_precision(self.job.device, self.plan.precision):
            done = [(start, [part.cpu() for part in compute(positions[start : start + size])]) for start in starts]
        in_order = [parts for _, parts in sorted(gather_object(done), key=lambda item: item[0])]
        return [torch.cat(parts) for parts in zip(*in_order, strict=True)]

    def _held_out_outputs(self) -> HeldOutOutputs:
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        set_precision(self.network, torch.bfloat16)
        set_precision(self.network, self.plan.precision)

        def classify(positions: np.ndarray) -> Sequence[Tensor]:
            output = self.network.classify(self.network.prepare(self.plan.pictures[positions].to(self.job.device)))
            return output.logits, output.embedding

        few = balanced_sample(labels_of(self.plan.train), MEMORY_SIZE)
        remembered, (logits, memory) = [self.plan.train[at] for at in few], self._outputs(few, classify)
        logits, embeddings = self._outputs(self.plan.val_positions, classify) if self.plan.val else (logits, memory)
        if not logits.isfinite().all():
            raise _diverged(self.plan.stages[-1], self.plan.steps(len(self.plan.stages) - 1))
        basis = f"scoring {count(len(self.plan.val), 'validation photo')}, which played no part in training"
        return HeldOutOutputs(
            self.plan.val or remembered, logits, embeddings, remembered, memory, basis, 1.0, not self.plan.val
        )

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


def _diverged(stage: Stage, step: int) -> ShipsightError:
    return ShipsightError(
        f"training stopped because the loss is no longer finite ({stage.name.lower()}, step {step + 1}); "
        f"set that stage's learning rate well below {stage.learning_rate:g}"
    )
