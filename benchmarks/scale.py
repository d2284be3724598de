"""Time and peak memory of everything after the backbone, on generated features of the real width (Linux)."""

import argparse
import resource
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from measure import print_table

from shipsight.core.progress import Progress
from shipsight.data.examples import Example
from shipsight.methods.zoom_bilinear import ZOOM_BILINEAR, ZoomConfig, fit_classifier
from shipsight.recognizer.calibration import calibrate, estimate
from shipsight.training.job import Job, Sample
from shipsight.training.pretrained import Weights

CLASSES = 43


def measure(photos):
    torch.manual_seed(0)
    network = ZOOM_BILINEAR.network(ZoomConfig(), CLASSES, Weights())
    width, labels = network.classifier.in_features, np.arange(photos) % CLASSES
    centres, features = 0.04 * torch.randn(CLASSES, width), torch.empty(photos, width, dtype=torch.float16)
    for row, label in enumerate(labels):
        features[row] = (centres[label] + torch.randn(width)) / width**0.5
    # Every two photos of a class form a group.
    samples = [
        Sample(Example(Path(), str(label)), label, row // (2 * CLASSES) * CLASSES + label, "")
        for row, label in enumerate(labels)
    ]
    began = perf_counter()
    evidence = fit_classifier(
        network,
        features,
        Job(samples, [], list(map(str, range(CLASSES))), 0, torch.device("cpu"), Weights(), Progress()),
    )
    calibrate(evidence, samples, network.gist, 0.05)
    report = estimate(evidence, samples, list(map(str, range(CLASSES))), ZOOM_BILINEAR.name)
    return {
        "Fit, calibration and estimate": f"{perf_counter() - began:.0f} s",
        "Peak memory of the process": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB",
        "Estimate (chance is 2.3)": f"{100 * report.estimated_macro_accuracy:.1f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=int, default=[4730, 47300])
    print_table({f"{photos:,} photos": measure(photos) for photos in sorted(parser.parse_args().photos)})
