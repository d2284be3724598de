"""Says early how long a run will take."""

import time

import numpy as np

from shipsight.fitting.gradient.checkpoint import Position
from shipsight.fitting.gradient.classifier_plan import ClassifierPlan

_TRIAL_PHOTOS_ON_CPU = 4


def seconds_remaining(plan: ClassifierPlan, position: Position) -> float:
    """Times a trial batch of each stage that is left, then undoes its effects."""
    network = plan.network
    before, seconds = {key: value.clone() for key, value in network.state_dict().items()}, 0.0
    for index in range(position.stage, len(plan.stages)):
        stage, sampler = plan.stages[index], plan.sampler(index)
        steps = plan.steps(index) - (position.step if index == position.stage else 0)
        if not (steps or stage.solves):
            continue
        loader = plan.loader(stage)
        trial = sampler(0)[: _TRIAL_PHOTOS_ON_CPU if plan.job.device.type == "cpu" else None]
        for _ in range(2):  # The first run compiles kernels.
            began = time.perf_counter()
            inputs, labels = plan.batch(stage, loader.augmented(trial, np.random.default_rng(0)), trial)
            float(inputs[0].sum())  # waits for a GPU
            loaded = time.perf_counter()
            float(plan.backward(stage.loss, inputs, labels, 0, 1))
            loading, learning = loaded - began, time.perf_counter() - loaded
        photos = steps * sampler.batch_size * plan.batches_per_step / plan.accelerator.num_processes
        fixed_views = loader.views_that_fit(len(plan.labels)) * len(plan.labels)
        seconds += ((fixed_views or photos) * loading + photos * learning) / len(trial)
    network.load_state_dict(before)
    network.zero_grad()
    return seconds
