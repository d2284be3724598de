"""The gradient loop beside a plain eager PyTorch loop, on the same network, batches and steps.

The plain loop decodes and augments every batch with torchvision, runs the whole network in float32, and never
validates. Ours is timed whole: decoding, frozen features, validation and the outputs for calibration.
"""

import argparse
from copy import deepcopy
from pathlib import Path
from time import perf_counter

import torch
from measure import print_table
from PIL import Image
from torchvision.transforms import v2

from shipsight.cli import keep_freed_memory
from shipsight.core.progress import Progress
from shipsight.data.sources import read_sources
from shipsight.fitting.gradient.classifier_plan import ClassifierPlan
from shipsight.fitting.gradient.loop import Trainer
from shipsight.fitting.gradient.stages import classifier_stage, tuning_stage
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Pretrained
from shipsight.methods import method_named
from shipsight.nn.encoders.body import Features
from shipsight.runtime.devices import choose_device
from shipsight.training.samples import select_samples


class SeparateStreams(torch.nn.Module):
    """The same function as a gated ResNet, written the plain way: two whole networks."""

    def __init__(self, body):
        super().__init__()
        self.networks = torch.nn.ModuleList(torch.nn.Sequential(deepcopy(body.base), item) for item in body.streams)

    def forward(self, batch):
        vector = torch.cat([network(batch).mean((2, 3)) for network in self.networks], dim=1)
        return Features(vector, vector)


def plain_loop(plan):
    (stage,), network, device = plan.stages, plan.network, plan.job.device
    plan.loader(stage)  # freezes the same layers
    body = SeparateStreams(network.body) if hasattr(network.body, "streams") else network.body
    body.to(memory_format=torch.contiguous_format)
    transform = v2.Compose(
        [
            v2.Resize(network.size[::-1]),
            v2.RandomAffine(5, (0.1, 0.1), (1, 1.3), interpolation=v2.InterpolationMode.BILINEAR),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.2, 0.2),
            v2.PILToTensor(),
        ]
    )
    optimizer = torch.optim.SGD([item for item in network.parameters() if item.requires_grad], 1e-3, momentum=0.9)
    sampler = plan.sampler(0)
    began = perf_counter()
    for step in range(plan.steps(0)):
        batch = [plan.train[at] for at in sampler(step)]
        pixels = torch.stack([transform(Image.open(sample.example.path).convert("RGB")) for sample in batch])
        labels = torch.tensor([sample.label for sample in batch], device=device)
        loss = network.head.loss(body(network.normalise(pixels.to(device))).vector, labels, step)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
    return plan.steps(0) * sampler.batch_size / (perf_counter() - began)


def compare(table, method, settings, stage_of):
    samples, chosen = select_samples(read_sources(table), Progress()), method_named(method)

    def images_per_second(plain=False, precision="auto"):
        job = Job(samples.train, [], samples.classes, 0, choose_device(), Pretrained(None), Progress())
        config = chosen.configure(settings | {"optimizer": "sgd", "precision": precision}).fitted_to(job)
        network = chosen.network(config, len(job.classes), job.weights)
        began = perf_counter()
        plan = ClassifierPlan(network, config, job, [stage_of(network, config)])
        if plain:
            return plain_loop(plan)
        Trainer(plan).run()
        return plan.steps(0) * plan.sampler(0).batch_size / (perf_counter() - began)

    plain = images_per_second(plain=True)
    ours = {"shipsight": images_per_second(), "shipsight in float32": images_per_second(precision="float32")}
    return {"Plain loop": f"{plain:.1f}"} | {name: f"{rate:.1f} ({rate / plain:.1f}×)" for name, rate in ours.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--size", default="224x64")
    parser.add_argument("--steps", type=int, default=40, help="for the fine-tuning stage")
    given = parser.parse_args()
    keep_freed_memory()
    tuning = compare(
        given.table,
        "multi-attention",
        {"size": given.size, "steps": given.steps},
        lambda network, config: tuning_stage(network, config, [network.body.streams]),
    )
    classifier = compare(
        given.table,
        "inception-bcnn",
        {"size": given.size},
        lambda network, config: classifier_stage(network, config, 1e-2, epochs=55),
    )
    print_table({"`multi-attention`, fine-tuning": tuning, "`inception-bcnn`, classifier, 55 epochs": classifier})
