"""What stopping at the glance in 8 bits does to the answers, beside always zooming in torch, over random draws."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from draws import memoise_encoders, write_draw
from measure import print_table
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import shipsight
from shipsight.cli import keep_freed_memory
from shipsight.core.images import Crop
from shipsight.data.sources import read_sources
from shipsight.inference.predict import classify
from shipsight.metrics import calibration_error


def figures(model, examples, untaught):
    results = list(classify(model, [item.crop for item in examples] + [Crop(str(path)) for path in untaught]))
    known, others = (
        [item.prediction for item in part] for part in (results[: len(examples)], results[len(examples) :])
    )
    truth, labels = (np.array([item.label for item in part]) for part in (examples, known))
    found = {
        "Macro accuracy": balanced_accuracy_score(truth, labels),
        "Calibration error": calibration_error(np.array([item.confidence for item in known]), truth == labels),
        "Test photos flagged": np.mean([item.unknown for item in known]),
        "Stopped at the glance": np.mean([not item.outputs.get("zoomed", True) for item in results[: len(examples)]]),
    }
    if others:
        scores = [item.unknown_score for item in known + others]
        found["Untaught types flagged"] = np.mean([item.unknown for item in others])
        found["Their AUROC"] = roc_auc_score([0] * len(known) + [1] * len(others), scores)
    return labels, found


def draw(folder, seed, given, scratch):
    table = write_draw(scratch / "draw.csv", folder, given.each, seed)
    trained = shipsight.train(table, scratch / "model", images=folder, device="cpu")
    photos = read_sources(folder / "test.csv").examples, sorted((folder / "unknown").rglob("*.jpg"))
    old_labels, old = figures(trained.model.thorough(), *photos)
    new_labels, new = figures(shipsight.load(scratch / "model", device="cpu").model, *photos)
    return {name: (old[name], new[name]) for name in old} | {"Same label": (1, np.mean(old_labels == new_labels))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--each", default="20", help="photos a class")
    given = parser.parse_args()
    keep_freed_memory()
    memoise_encoders()
    for folder in given.folders:
        runs = []
        for seed in range(given.draws):
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(draw(folder, seed, given, Path(scratch)))
        means = {name: 100 * np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
        print_table({folder.name: {name: f"{old:.2f} to {new:.2f}" for name, (old, new) in means.items()}})
