"""The default model, its INT8 export and its distilled export, from JPEG files to labels, beside the peer."""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from measure import measured, print_table, run

import shipsight
from shipsight.cli import keep_freed_memory
from shipsight.data.sources import read_sources


def figures(path, examples, peer_rate, original=None):
    model = shipsight.load(path, device="cpu")
    began = perf_counter()
    answers = model.predict([example.path for example in examples])
    rate = len(answers) / (perf_counter() - began)
    truth, labels = (np.array([item.label for item in items]) for items in (examples, answers))
    gap = abs(np.mean([answer.confidence for answer in answers]) - np.mean(truth == labels))
    return labels, {
        "Macro accuracy": f"{100 * np.mean([np.mean(labels[truth == name] == name) for name in set(truth)]):.1f}",
        "Same label as the original": "" if original is None else f"{np.mean(labels == original):.1%}",
        "Mean confidence less accuracy, unsigned": f"{gap:.3f}",
        "Flagged unknown": f"{np.mean([answer.unknown for answer in answers]):.1%}",
        "Photos/s": f"{rate:.1f}",
        f"÷ the peer's {peer_rate:.1f}": f"{rate / peer_rate:.2f}×",
        "File": f"{path.stat().st_size / 1e6:.1f} MB",
        "One photo, whole command": f"{measured('-m', 'shipsight', 'predict', path, examples[0].path).seconds:.2f} s",
    }


def main(folder, scratch):
    model = shipsight.train(folder / "train-20.csv", scratch / "original", device="cpu")
    model.export(scratch / "INT8 ONNX", int8=True)
    student = shipsight.distill(model, folder / "train-20.csv", unlabelled=folder / "train", device="cpu")
    student.export(scratch / "distilled ONNX")
    peer_rate = run(Path(__file__).with_name("peer.py"), folder, "train-20", "untrained")[0]["images_per_second"]
    examples = read_sources(folder / "test.csv").examples
    original, cells = figures(scratch / "original", examples, peer_rate)
    others = {
        name: figures(scratch / name, examples, peer_rate, original)[1] for name in ("INT8 ONNX", "distilled ONNX")
    }
    print_table({"original": cells} | others)
    print(
        f"Distilling took {student.report.seconds:.0f} s, and estimated {student.report.estimated_macro_accuracy:.1%}."
    )
    print(f"`import torch, timm` takes {measured('-c', 'import torch, timm').seconds:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with train-20.csv, test.csv and a train folder")
    parser.add_argument("--keep", type=Path, help="a folder to leave the models in")
    given = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as temporary:
        main(given.folder, given.keep or Path(temporary))
