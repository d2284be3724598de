"""Accuracy, calibration and unknowns, averaged over random draws from each folder's `train.csv`."""

import argparse
import csv
import hashlib
import tempfile
from pathlib import Path

import numpy as np
import torch
from measure import print_table
from PIL import Image
from sklearn.metrics import roc_auc_score

import shipsight
from shipsight.nn.encoders.dinov2 import DinoEncoder
from shipsight.nn.encoders.siglip import SiglipEncoder

BLANKS = [Image.new("RGB", size, (level,) * 3) for size in [(800, 240), (640, 480)] for level in (0, 16, 64, 128, 255)]


def memoise_encoders():
    """They are frozen, so every draw sees a test photo alike. Nothing here is timed, and a GPU has no need of it."""
    known = {}

    def remembering(encode):
        def forward(encoder, pictures, boxes, *others, **options):
            if torch.compiler.is_exporting() or not hasattr(encoder.vit.blocks[0], "mlp"):  # a quick copy is being made
                return encode(encoder, pictures, boxes, *others, **options)
            contents = tuple(hashlib.sha1(part.contiguous().numpy()).digest() for part in (*pictures, boxes))
            key = encode, pictures[0].shape, contents, others, tuple(options.items())
            if key not in known:
                known[key] = encode(encoder, pictures, boxes, *others, **options)
            return known[key]

        return forward

    for kind in () if torch.cuda.is_available() else (DinoEncoder, SiglipEncoder):
        kind.forward = remembering(kind.forward)
    return known


def write_draw(table, folder, each, seed, shuffled=False):
    """`each` is a number of photos a class, or a range such as 2-20, which is spread geometrically over the classes."""
    with (folder / "train.csv").open() as file:
        header, *rows = csv.reader(file)
    random = np.random.default_rng(seed)
    rows = random.permutation(rows)
    labels, limits = np.unique(rows[:, 1]), list(map(int, each.split("-")))
    sizes = np.geomspace(limits[0], limits[-1], len(labels)).round().astype(int)
    sizes = random.permutation(sizes) if len(limits) > 1 else sizes
    rows = np.concatenate([rows[rows[:, 1] == label][:size] for label, size in zip(labels, sizes, strict=True)])
    if shuffled:
        rows[:, 1] = random.permutation(rows[:, 1])
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return table


def train_on_draw(folder, each, seed, kind, shuffled=False):
    with tempfile.TemporaryDirectory() as scratch:
        table = write_draw(Path(scratch) / "draw.csv", folder, each, seed, shuffled)
        model = shipsight.train(table, images=folder, quality="best" if kind == "best" else "fast")
        return shipsight.distill(model, table, images=folder) if kind == "distilled" else model


def flagged(model, images):
    return 100 * np.mean([answer.unknown for answer in model.predict(images)])


def figures(model, folder, strangers):
    result = model.evaluate(folder / "test.csv")
    found = {
        "macro accuracy": 100 * result.macro_accuracy,
        "estimate from `train`": 100 * (model.report.estimated_macro_accuracy or np.nan),
        "calibration error, points": 100 * result.calibration_error,
        "test photos passed as known": 100 * (1 - result.unknown_share),
        "blank frames flagged": flagged(model, BLANKS),
    }
    if rare := {item.label for item in model.report.per_class if item.photos <= 3}:
        accuracies = [item.accuracy for item in result.per_class if item.label in rare]
        found["accuracy on classes of 2 or 3 photos"] = 100 * np.mean(accuracies)
    if strangers and folder not in strangers.parents:
        found["unrelated photos flagged"] = flagged(model, sorted(strangers.rglob("*.jpg"))[::4])
    if strangers and (folder / "unknown").is_dir():
        known, unknown = (model.predict(folder / name) for name in ("test", "unknown"))
        scores = [answer.unknown_score for answer in known + unknown]
        found["untaught types, AUROC × 100"] = 100 * roc_auc_score([0] * len(known) + [1] * len(unknown), scores)
        found["untaught types flagged"] = 100 * np.mean([answer.unknown for answer in unknown])
    return found


def study(folder, given):
    cells = {}
    for each in given.each:
        models = (train_on_draw(folder, each, seed, given.kind) for seed in range(given.draws))
        runs = [figures(model, folder, given.strangers) for model in models]
        for name in runs[0]:
            values = [run.get(name, np.nan) for run in runs]
            cells[f"{each} a class: {name}"] = f"{np.nanmean(values):.1f} ± {np.nanstd(values):.1f}"
    report = train_on_draw(folder, given.each[-1], 0, given.kind, shuffled=True).report
    chance = 100 / len(report.per_class)
    cells["Shuffled labels: estimate (chance)"] = f"{100 * report.estimated_macro_accuracy:.1f} ({chance:.1f})"
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--each", nargs="+", default=["5", "20"], help="photos a class, or a range such as 2-20")
    parser.add_argument("--kind", choices=["fast", "best", "distilled"], default="fast")
    parser.add_argument("--strangers", type=Path, help="a folder of unrelated photos; also measures untaught types")
    given = parser.parse_args()
    known = memoise_encoders()
    for folder in given.folders:
        print_table({folder.name: study(folder, given)})
        known.clear()
