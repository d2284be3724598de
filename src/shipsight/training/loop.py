"""The one gradient loop. It runs a method's stages, in one process or in several under torchrun."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from accelerate.utils import broadcast, broadcast_object_list, gather_object
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.core.metrics import macro_accuracy
from shipsight.core.outputs import write_whole
from shipsight.core.parallel import under_torchrun
from shipsight.core.words import count, duration
from shipsight.data.splits import balanced_sample, hold_out
from shipsight.nn.classifier import Classifier
from shipsight.nn.network import mixed_precision
from shipsight.training.checkpoint import Checkpoint, Measurement, checkpoint_path
from shipsight.training.devices import fastest_precision
from shipsight.training.feeds import Feed, Pictures
from shipsight.training.forecast import seconds_remaining
from shipsight.training.job import MEMORY_SIZE, Evidence, Job, groups_of, labels_of
from shipsight.training.optimizers import make_optimizer, optimizer_tensors, rate_at, restore_optimizer
from shipsight.training.sampling import BalancedSampler, PairSampler
from shipsight.training.settings import GradientConfig
from shipsight.training.stages import Inputs, Stage

CHECKPOINT_SECONDS = 60
_MEASUREMENTS_PER_STAGE, _MOST_STEPS_UNMEASURED = 8, 1000
_INITIALISING_PHOTOS = 256
# Separate streams of random numbers within a stage.
_SAMPLING, _AUGMENTING, _FIXED_VIEWS = range(3)


class _Objective(nn.Module):
    """Puts a stage's whole loss inside one forward call, which is what DistributedDataParallel synchronises."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.learning = nn.ModuleList(stage.learning)
        self._loss = stage.loss

    def forward(self, inputs: Inputs, labels: Tensor, step: int) -> Tensor:
        return self._loss(inputs, labels, step)


class Trainer:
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
        self.checkpoint_path = checkpoint_path(job, config, self.batches_per_step)
        job.leftovers.extend(filter(None, [self.checkpoint_path]))
        self.state = self._resumed()

    def run(self) -> Evidence:
        if self.job.progress.visible:
            size, expected = "×".join(map(str, self.network.size)), duration(seconds_remaining(self))
            self.job.progress.say(f"Validating on {count(len(self.val), 'photo')}, at {size}. Expect about {expected}.")
        for index in range(self.state.position.stage, len(self.stages)):
            self._run_stage(index)
        # The last step is kept. If the validation photos chose one, they could not also give an honest estimate.
        return self._evidence()

    def _run_stage(self, index: int) -> None:
        stage, position, accelerator = self.stages[index], self.state.position, self.accelerator
        steps, seed = self.steps(index), (self.job.seed, index)
        sampler, feed = self.sampler(index), self.feed(stage)
        if position.step < steps:
            feed.fix_views(len(self.train), len(self.labels), (*seed, _FIXED_VIEWS), self.job.progress)
        if stage.initialise and not position.step:
            self._initialise(stage, feed)
        objective = accelerator.prepare(_Objective(stage))
        optimizer = make_optimizer(stage, objective.parameters(), self.config.weight_decay)
        restore_optimizer(optimizer, self.state.optimizer)
        measure_every = max(1, min(steps // _MEASUREMENTS_PER_STAGE, _MOST_STEPS_UNMEASURED))
        saved = time.monotonic()

        for step in self.job.progress.track(range(position.step, steps), stage.name, steps - position.step):
            rate = optimizer.param_groups[0]["lr"] = stage.learning_rate * rate_at(step / steps, self.config.schedule)
            first = step * self.batches_per_step
            own = range(first, first + self.batches_per_step)[accelerator.process_index :: accelerator.num_processes]
            total = torch.zeros((), device=self.job.device)
            for number in own:
                random = np.random.default_rng([*seed, _AUGMENTING, number])
                torch.manual_seed(random.integers(2**63))  # for dropout
                positions = sampler(number)
                with nullcontext() if number == own[-1] else accelerator.no_sync(objective):
                    inputs = self.annotated(stage, feed.augmented(positions, random), positions)
                    total += self.backward(objective, inputs, positions, step, len(own))
            loss = float(accelerator.reduce(total, "mean"))
            if not math.isfinite(loss):
                raise _diverged(stage, step)
            optimizer.step()
            optimizer.zero_grad()

            position.step = step + 1
            position.losses.append(loss)
            if (steps - position.step) % measure_every == 0:
                self._measure(stage, feed, rate)
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                self.state.optimizer = optimizer_tensors(optimizer)
                self._save()
                saved = time.monotonic()

        position.stage, position.step, self.state.optimizer = index + 1, 0, {}
        self._save()
        accelerator.free_memory()

    def backward(self, objective: Callable[..., Tensor], inputs: Inputs, at: np.ndarray, step: int, of: int) -> Tensor:
        with mixed_precision(self.job.device, self.precision):
            loss = objective(inputs, torch.from_numpy(self.labels[at]).to(self.job.device), step) / of
        self.accelerator.backward(loss)
        return loss.detach()

    def annotated(self, stage: Stage, inputs: Inputs, positions: np.ndarray) -> Inputs:
        if stage.annotate is None:
            return inputs
        return *inputs, torch.stack([stage.annotate(self.train[at]) for at in positions]).to(self.job.device)

    def feed(self, stage: Stage) -> Feed:
        """Also freezes all that the stage doesn't train."""
        self.network.eval().requires_grad_(False)
        for module in stage.learning:
            module.train().requires_grad_(True)
        return Feed(stage, self.pictures, self.network, self.config, self.precision)

    def sampler(self, index: int) -> PairSampler | BalancedSampler:
        kind = PairSampler if self.stages[index].pairs else BalancedSampler
        return kind(labels_of(self.train), self.config.batch_size, (self.job.seed, index, _SAMPLING))

    def steps(self, index: int) -> int:
        stage, photos_per_step = self.stages[index], self.sampler(index).batch_size * self.batches_per_step
        return stage.steps or math.ceil((stage.epochs or 0) * len(self.train) / photos_per_step)

    @torch.no_grad()
    def _initialise(self, stage: Stage, feed: Feed) -> None:
        assert stage.initialise
        few = balanced_sample(labels_of(self.train), max(_INITIALISING_PHOTOS, 4 * len(self.job.classes)))
        parts = np.array_split(few, math.ceil(len(few) / self.config.batch_size))
        self.network.eval()
        stage.initialise((self.annotated(stage, feed.plain(at), at), torch.from_numpy(self.labels[at])) for at in parts)
        for module in stage.learning:
            module.train()

    def _measure(self, stage: Stage, feed: Feed, rate: float) -> None:
        position = self.state.position
        line = Measurement(stage=stage.name, step=position.step, learning_rate=rate, loss=np.mean(position.losses))
        if (score := stage.scores) and self.val:
            (scores,) = self._outputs(self.val_positions, lambda at: (score(feed.plain(at)),))
            if not scores.isfinite().all():
                raise _diverged(stage, position.step)
            labels = labels_of(self.val)
            line.val_photos, line.val_loss = len(scores), float(F.cross_entropy(scores, torch.from_numpy(labels)))
            line.val_macro_accuracy, _ = macro_accuracy(labels, scores.argmax(1).numpy(), groups_of(self.val))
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
        size, accelerator = self.config.batch_size, self.accelerator
        starts = range(0, len(positions), size)[accelerator.process_index :: accelerator.num_processes]
        with mixed_precision(self.job.device, self.precision):
            done = [(start, [part.cpu() for part in compute(positions[start : start + size])]) for start in starts]
        in_order = [parts for _, parts in sorted(gather_object(done), key=lambda item: item[0])]
        return [torch.cat(parts) for parts in zip(*in_order, strict=True)]

    def _evidence(self) -> Evidence:
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        self.network.use_precision(torch.bfloat16)
        self.network.use_precision(self.precision)

        def classify(positions: np.ndarray) -> Sequence[Tensor]:
            output = self.network.classify(self.network.prepare(self.pictures[positions].to(self.job.device)))
            return output.scores, output.embedding

        few = balanced_sample(labels_of(self.train), MEMORY_SIZE)
        remembered, (scores, memory) = [self.train[at] for at in few], self._outputs(few, classify)
        scores, embeddings = self._outputs(self.val_positions, classify) if self.val else (scores, memory)
        if not scores.isfinite().all():
            raise _diverged(self.stages[-1], self.steps(len(self.stages) - 1))
        basis = f"scoring {count(len(self.val), 'validation photo')}, which played no part in training"
        return Evidence(self.val or remembered, scores, embeddings, remembered, memory, basis, 1.0, bool(self.val))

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
