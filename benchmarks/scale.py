"""Time and peak memory of everything after the backbone, on generated features of the real width (Linux)."""

import argparse
import resource
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from measure import print_table

from shipsight.core.progress import Progress
from shipsight.data.drawings import draw
from shipsight.data.examples import Example
from shipsight.fitting.closed_form.linear_probe import fit_probe
from shipsight.fitting.job import Job, Sample
from shipsight.fitting.pretrained import Weights
from shipsight.methods.default.zoom_bilinear import ZOOM_BILINEAR, ZoomConfig
from shipsight.model.calibration import UsualView
from shipsight.nn.novelty import Novelty
from shipsight.training.calibration import ViewLimits, calibrate
from shipsight.training.estimate import estimate

CLASSES = 43


def measure(photos, picture):
    torch.manual_seed(0)
    network = ZOOM_BILINEAR.network(ZoomConfig(), CLASSES, Weights())
    width, labels = network.classifier.in_features, np.arange(photos) % CLASSES
    centres, features = 0.04 * torch.randn(CLASSES, width), torch.empty(photos, width, dtype=torch.float16)
    for row, label in enumerate(labels):
        features[row] = (centres[label] + torch.randn(width)) / width**0.5
    # Every two photos of a class form a group.
    groups = np.arange(photos) // (2 * CLASSES) * CLASSES + labels
    samples = [
        Sample(Example(picture, str(label)), label, group, group, "")
        for label, group in zip(labels, groups, strict=True)
    ]
    job = Job(samples, [], list(map(str, range(CLASSES))), 0, torch.device("cpu"), Weights(), Progress())
    began = perf_counter()
    held_out = fit_probe(network.classifier, features[:, None], features, job)
    novelty = Novelty.remembering(held_out.memory, network.generic)
    temperature = calibrate(held_out, samples, novelty, ViewLimits(0, UsualView()), 0.05).temperature
    report = estimate(held_out, samples, list(map(str, range(CLASSES))), ZOOM_BILINEAR.name, temperature)
    return {
        "Fit, calibration and estimate": f"{perf_counter() - began:.0f} s",
        "Peak memory of the process": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB",
        "Estimate (chance is 2.3)": f"{100 * report.estimated_macro_accuracy:.1f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=int, default=[4730, 47300])
    with tempfile.TemporaryDirectory() as scratch:
        draw("tug", 0).save(picture := Path(scratch) / "tug.jpg")
        print_table({f"{photos:,} photos": measure(photos, picture) for photos in sorted(parser.parse_args().photos)})
