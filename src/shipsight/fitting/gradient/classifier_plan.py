"""A classifier's gradient run: its photos, its batches, and its outputs for the photos that were held out."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from accelerate.utils import broadcast, gather_object
from torch import Tensor

from shipsight.core.words import count
from shipsight.data.splits import balanced_sample, hold_out
from shipsight.fitting.gradient.checkpoint import Measurement
from shipsight.fitting.gradient.loader import Pictures, StageLoader
from shipsight.fitting.gradient.plan import SAMPLING, Feed, Plan, diverged
from shipsight.fitting.gradient.sampling import BalancedSampler, PairSampler
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.held_out import MEMORY_SIZE, HeldOutOutputs
from shipsight.fitting.job import Job, groups_of, labels_of
from shipsight.fitting.settings import GradientConfig
from shipsight.metrics import macro_accuracy
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.precision import mixed_precision
from shipsight.runtime.devices import fastest_precision, set_precision

_INITIALISING_PHOTOS = 256


class ClassifierPlan(Plan):
    network: Classifier
    config: GradientConfig

    def __init__(self, network: Classifier, config: GradientConfig, job: Job, stages: Sequence[Stage]) -> None:
        super().__init__(network, config, job, stages, config.accumulate)
        self.schedule, self.weight_decay = config.schedule, config.weight_decay
        self.decoupled_decay = not config.preset  # The papers' Adam adds the decay to the gradient.
        self.precision = (
            fastest_precision(job.device) if config.precision == "auto" else getattr(torch, config.precision)
        )
        # Originals are split first. Augmented views are made later, and only of the training part.
        train, val = job.train, job.val
        if not val:
            held = hold_out(labels_of(train), groups_of(train), config.validation_share, job.seed)
            train, val = ([job.train[at] for at in np.flatnonzero(mask)] for mask in (~held, held))
        self.train, self.val, self.labels = train, val, labels_of(train + val)
        self.val_positions = np.arange(len(train), len(self.labels))
        self.pictures = Pictures(train + val, network, job.progress)

    def contents(self) -> list[object]:
        return [[(item.digest, item.label, item.group) for item in part] for part in (self.job.train, self.job.val)]

    def steps(self, index: int) -> int:
        stage, photos_per_step = self.stages[index], self.sampler(index).batch_size * self.batches_per_step
        return stage.steps or math.ceil((stage.epochs or 0) * len(self.train) / photos_per_step)

    def begin(self, index: int, step: int) -> Feed:
        stage, sampler = self.stages[index], self.sampler(index)
        self._loader = loader = self.loader(stage)
        if step < self.steps(index) or stage.solves:
            # Later stages' frozen layers have been trained by this run, and a GPU computes faster than a disk reads.
            shared = not index and self.job.device.type == "cpu"
            loader.fix_views(len(self.train), self.job.weights.digest if shared else None, self.job.progress)
        if stage.initialise and not step:
            self._initialise(stage)

        def feed(number: int, random: np.random.Generator) -> tuple[Inputs, Tensor]:
            positions = sampler(number)
            return self.batch(stage, loader.augmented(positions, random), positions)

        return feed

    def batch(self, stage: Stage, inputs: Inputs, positions: np.ndarray) -> tuple[Inputs, Tensor]:
        if stage.annotate:
            inputs = *inputs, torch.stack([stage.annotate(self.train[at]) for at in positions]).to(self.job.device)
        return inputs, torch.from_numpy(self.labels[positions])

    def loader(self, stage: Stage) -> StageLoader:
        """Also freezes all that the stage doesn't train."""
        self.train_only(stage)
        return StageLoader(stage, self.pictures, self.network, self.config, self.precision)

    def sampler(self, index: int) -> PairSampler | BalancedSampler:
        kind = PairSampler if self.stages[index].pairs else BalancedSampler
        return kind(labels_of(self.train), self.config.batch_size, (self.job.seed, index, SAMPLING))

    def validate(self, stage: Stage, line: Measurement) -> Measurement:
        if (classify := stage.logits) and self.val:
            (logits,) = self._outputs(self.val_positions, lambda at: (classify(self._loader.plain(at)),))
            if not logits.isfinite().all():
                raise diverged(stage, line.step)
            labels = labels_of(self.val)
            line.val_photos, line.val_loss = len(logits), float(F.cross_entropy(logits, torch.from_numpy(labels)))
            line.val_macro_accuracy, _ = macro_accuracy(labels, logits.argmax(1).numpy(), groups_of(self.val))
            self.train_only(stage)
        return line

    def held_out_outputs(self) -> HeldOutOutputs:
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        set_precision(self.network, torch.bfloat16)
        set_precision(self.network, self.precision)

        def classify(positions: np.ndarray) -> Sequence[Tensor]:
            output = self.network.classify(self.network.prepare(self.pictures[positions].to(self.job.device)))
            return output.logits, output.embedding

        few = balanced_sample(labels_of(self.train), MEMORY_SIZE)
        remembered, (logits, memory) = [self.train[at] for at in few], self._outputs(few, classify)
        logits, embeddings = self._outputs(self.val_positions, classify) if self.val else (logits, memory)
        if not logits.isfinite().all():
            raise diverged(self.stages[-1], self.steps(len(self.stages) - 1))
        basis = f"scoring {count(len(self.val), 'validation photo')}, which played no part in training"
        return HeldOutOutputs(self.val or remembered, logits, embeddings, remembered, memory, basis, 1.0, not self.val)

    @torch.no_grad()
    def _initialise(self, stage: Stage) -> None:
        assert stage.initialise
        most = len(self.train) if stage.solves else max(_INITIALISING_PHOTOS, 4 * len(self.job.classes))
        few = balanced_sample(labels_of(self.train), most)
        parts = np.array_split(few, math.ceil(len(few) / self.config.batch_size))
        self.network.eval()
        views = self._loader.every_view if stage.solves else lambda at: [self._loader.plain(at)]
        stage.initialise(self.batch(stage, inputs, at) for at in parts for inputs in views(at))
        self.train_only(stage)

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
