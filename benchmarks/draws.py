"""Accuracy, calibration and unknowns, averaged over random draws from each folder's `train.csv`."""

import argparse
import csv
import hashlib
import tempfile
from pathlib import Path

import numpy as np
from measure import print_table
from PIL import Image
from sklearn.metrics import roc_auc_score

import shipsight
from shipsight.nn.duo import DuoNetwork
from shipsight.nn.zoom import ZoomNetwork

BLANKS = [Image.new("RGB", size, (level,) * 3) for size in [(800, 240), (640, 480)] for level in (0, 16, 64, 128, 255)]


def remember_sightings(network_class):
    """The backbone is frozen, so every draw sees a test photo alike. Nothing here is timed."""
    sight, seen = network_class.sight, {}

    def remembering(network, images):
        key = tuple((image.shape, hashlib.sha1(image.cpu().numpy()).digest()) for image in images)
        if key not in seen:
            seen[key] = sight(network, images)
        return seen[key]

    network_class.sight = remembering
    return seen


def train_on_draw(folder, each, seed, quality, shuffled=False):
    with (folder / "train.csv").open() as file:
        rows = np.array(list(csv.reader(file))[1:])
    random = np.random.default_rng(seed)
    rows = random.permutation(rows)
    rows = np.concatenate([rows[rows[:, 1] == label][:each] for label in np.unique(rows[:, 1])])
    if shuffled:
        rows[:, 1] = random.permutation(rows[:, 1])
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "draw.csv"
        with table.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return shipsight.train(table, images=folder, quality=quality)


def flagged(model, images):
    return 100 * np.mean([answer.unknown for answer in model.predict(images)])


def figures(model, folder, strangers):
    result = model.evaluate(folder / "test.csv")
    found = {
        "macro accuracy": 100 * result.macro_accuracy,
        "estimate from `train`": 100 * model.report.estimated_macro_accuracy,
        "calibration error, points": 100 * result.calibration_error,
        "test photos passed as known": 100 * (1 - result.unknown_share),
        "blank frames flagged": flagged(model, BLANKS),
    }
    if strangers and folder not in strangers.parents:
        found["unrelated photos flagged"] = flagged(model, sorted(strangers.rglob("*.jpg"))[::4])
    if (folder / "unknown").is_dir():
        known, unknown = (model.predict(folder / name) for name in ("test", "unknown"))
        scores = [answer.unknown_score for answer in known + unknown]
        found["untaught types, AUROC × 100"] = 100 * roc_auc_score([0] * len(known) + [1] * len(unknown), scores)
        found["untaught types flagged"] = 100 * np.mean([answer.unknown for answer in unknown])
    return found


def study(folder, sizes, draws, quality, strangers):
    cells = {}
    for each in sizes:
        runs = [figures(train_on_draw(folder, each, seed, quality), folder, strangers) for seed in range(draws)]
        for name in runs[0]:
            values = [run[name] for run in runs]
            cells[f"{each} a class: {name}"] = f"{np.mean(values):.1f} ± {np.std(values):.1f}"
    fixed = figures(shipsight.train(folder / "train-20.csv", quality=quality), folder, strangers)
    cells |= {f"`train-20.csv`: {name}": f"{value:.1f}" for name, value in fixed.items()}
    report = train_on_draw(folder, max(sizes), 0, quality, shuffled=True).report
    chance = 100 / len(report.per_class)
    cells["Shuffled labels: estimate (chance)"] = f"{100 * report.estimated_macro_accuracy:.1f} ({chance:.1f})"
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--each", type=int, nargs="+", default=[5, 20], help="photos a class")
    parser.add_argument("--quality", default="fast")
    parser.add_argument("--strangers", type=Path, help="a folder of photos of something else altogether")
    given = parser.parse_args()
    seen = remember_sightings(DuoNetwork if given.quality == "best" else ZoomNetwork)
    for folder in given.folders:
        print_table({folder.name: study(folder, given.each, given.draws, given.quality, given.strangers)})
        seen.clear()
