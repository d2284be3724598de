"""Lets a fitted model learn from unlabelled footage, if its left-out labels show that this does no harm."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shipsight.core.files import StrPath
from shipsight.core.words import count
from shipsight.data.examples import Dataset
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.splits import evenly
from shipsight.fitting.closed_form.features import Extracted, extract_features
from shipsight.fitting.closed_form.self_training import self_train
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job, Sample, labels_of
from shipsight.fitting.temperature import fit_temperature
from shipsight.metrics import balancing_weights, log_softmax
from shipsight.model.calibrated_network import unknown_score
from shipsight.model.calibration import DEFAULT_UNKNOWN_RATE
from shipsight.model.model import Model
from shipsight.training.calibration import ViewLimits
from shipsight.training.estimate import fairly_scored
from shipsight.training.footage import Footage, unlabelled_examples
from shipsight.training.run import Run
from shipsight.training.samples import Samples

_MOST_UNLABELLED, _MOST_LABELLED, _LEAST_UNLABELLED = 3000, 3000, 10


class SelfTraining:
    def __init__(
        self, run: Run, footage: Footage, detector: StrPath | None, dataset: Dataset, samples: Samples
    ) -> None:
        self._run, self._footage, self._detector, self._dataset, self._samples = (
            run,
            footage,
            detector,
            dataset,
            samples,
        )

    def improve(self, model: Model, outputs: HeldOutOutputs) -> tuple[Model, HeldOutOutputs]:
        """The model's classifier and calibration change in place. What it counts as familiar does not."""
        assert outputs.taught
        trained = len(outputs.taught.samples)
        if trained > _MOST_LABELLED or not model.classes[1:]:
            return self._noting(
                model, outputs, "With these labels, naming has nothing to learn from unlabelled photos."
            )
        if not model.metadata.calibration.calibrated:
            return self._noting(
                model, outputs, "Naming doesn't use the unlabelled photos: too few labels could check the guesses."
            )
        train, val = outputs.samples[:trained], outputs.samples[trained:]
        job = replace(self._run.job(self._run.weights), train=train, val=val, classes=model.classes)
        network: Any = model.network.network
        pool, offered = self._familiar_footage(model, job)
        used = f"{len(pool.features):,} of {count(offered, 'unlabelled photo')}"
        if len(pool.features) < _LEAST_UNLABELLED:
            return self._noting(model, outputs, f"Only {used} look like a taught class, so naming doesn't use them.")

        def by_name(summaries: Tensor) -> Tensor:
            prior = network.name_prior
            return prior(summaries.to(job.device)).cpu() if prior else torch.zeros(len(summaries), len(job.classes))

        self._run.progress.say("Guessing their classes, and checking that on left-out labels.")
        fit = self_train(outputs.taught.features, train, pool.features, by_name(pool.summaries))
        fair, prior = fairly_scored(outputs, train)[:trained], by_name(outputs.taught.summaries)
        if _does_harm((fit.held_out_logits + prior)[fair], (fit.unaided_logits + prior)[fair], labels_of(train)[fair]):
            return self._noting(
                model, outputs, "Left-out labels fare worse with the unlabelled photos, so naming doesn't use them."
            )

        val_features = outputs.embeddings[trained:].float()
        val_prior = outputs.logits[trained:] - network.classifier(val_features.to(job.device)).cpu()
        validation = val_features @ fit.weight.T + fit.bias + val_prior
        network.classifier.load_state_dict({"weight": fit.weight, "bias": fit.bias})
        logits, by_burst = (torch.cat([part + prior, validation]) for part in (fit.held_out_logits, fit.burst_logits))
        basis = "leaving out whole groups of photos in turn, and guessing the unlabelled photos again each time"
        outputs = replace(outputs, logits=logits, burst_logits=by_burst, basis=basis)
        before, novelty = model.metadata, model.network.novelty.cpu()
        limits = ViewLimits(before.calibration.blank_below, before.calibration.usual_view)
        calibration, report = self._run.assess(outputs, job, novelty, limits, self._dataset)
        model.network.to(job.device).calibration = calibration
        kept = {"finding": before.training.finding, "finding_basis": before.training.finding_basis}
        model = model.described(calibration=calibration, training=report).reporting(
            unlabelled=len(pool.features), **kept
        )
        return self._noting(model, outputs, f"Naming also learnt from {used}: those that look like a taught class.")

    def _familiar_footage(self, model: Model, job: Job) -> tuple[Extracted, int]:
        """Also how many photos there were. One that has a label, or is held out for testing, is not among them."""
        calibration, progress = model.metadata.calibration, self._run.progress
        listed = {entry.path.resolve() for entry in self._dataset.entries}
        known = self._samples.fingerprints.keys() | {sample.digest for sample in job.train}
        with tempfile.TemporaryDirectory() as scratch:
            detector = None if model.finder else self._detector
            found = unlabelled_examples(self._footage.without(listed), model, detector, Path(scratch), progress)
            footage = Dataset(evenly(list(found), _MOST_UNLABELLED), unreadable=self._dataset.unreadable)
            marks = fingerprint_all(footage, progress)
            new = {mark.digest: (item, mark) for item, mark in zip(footage.examples, marks, strict=True)}
            new = {digest: new[digest] for digest in sorted(new.keys() - known)}
            clear = [
                Sample(example, 0, 0, 0, digest)
                for digest, (example, mark) in new.items()
                if mark.contrast >= calibration.blank_below and max(mark.size) >= calibration.usual_view.least_side
            ]
            network: Any = model.network.network
            pool = extract_features(network, replace(job, train=clear, val=[]), fit_axes=False, glances=False)
        features, summaries = pool.features.float().to(job.device), pool.summaries.to(job.device)
        scores, _ = unknown_score(network.logits(features, summaries), model.network.novelty(features), calibration)
        familiar = scores.cpu() <= calibration.threshold(DEFAULT_UNKNOWN_RATE)
        return Extracted(*(part[familiar] for part in pool)), len(new)

    def _noting(self, model: Model, outputs: HeldOutOutputs, note: str) -> tuple[Model, HeldOutOutputs]:
        self._run.progress.say(note)
        self._dataset.notes.append(note)
        return model.reporting(notes=self._dataset.notes, unreadable=self._dataset.unreadable), outputs


def _does_harm(aided: Tensor, unaided: Tensor, labels: np.ndarray) -> bool:
    """Whether the log loss rises by more than twice its standard error."""

    def losses(logits: np.ndarray) -> np.ndarray:
        return -log_softmax(logits / fit_temperature(logits, labels)[0])[range(len(labels)), labels]

    rises = (losses(aided.numpy()) - losses(unaided.numpy())) * balancing_weights(labels)
    return bool(rises.mean() > 2 * rises.std() / np.sqrt(len(rises)))
