"""Says early how long a run will take."""

import time
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from shipsight.training.loop import Trainer

_TRIAL_PHOTOS_ON_CPU = 4


def seconds_remaining(trainer: "Trainer") -> float:
    """Times a trial batch of each stage that is left, then undoes its effects."""
    network, position = trainer.network, trainer.state.position
    before, seconds = {key: value.clone() for key, value in network.state_dict().items()}, 0.0
    for index in range(position.stage, len(trainer.stages)):
        stage, sampler = trainer.stages[index], trainer.sampler(index)
        steps = trainer.steps(index) - (position.step if index == position.stage else 0)
        if not steps:
            continue
        feed = trainer.feed(stage)
        trial = sampler(0)[: _TRIAL_PHOTOS_ON_CPU if trainer.job.device.type == "cpu" else None]
        for _ in range(2):  # The first run compiles kernels.
            began = time.perf_counter()
            inputs = trainer.annotated(stage, feed.augmented(trial, np.random.default_rng(0)), trial)
            float(inputs[0].sum())  # waits for a GPU
            fed = time.perf_counter()
            float(trainer.backward(stage.loss, inputs, trial, 0, 1))
            feeding, learning = fed - began, time.perf_counter() - fed
        photos = steps * sampler.batch_size * trainer.batches_per_step / trainer.accelerator.num_processes
        fixed_views = feed.views_that_fit(len(trainer.labels)) * len(trainer.labels)
        seconds += ((fixed_views or photos) * feeding + photos * learning) / len(trial)
    network.load_state_dict(before)
    network.zero_grad()
    return seconds
