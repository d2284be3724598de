"""`predict` on a default model file beside the peer, after start-up, and the whole command on one photo."""

import argparse
import statistics
import tempfile
from pathlib import Path
from time import perf_counter

from measure import measured, print_table, run

import shipsight
from shipsight.cli import keep_freed_memory
from shipsight.data.sources import read_sources


def rate(model, photos):
    model.predict(photos[:2])
    began = perf_counter()
    model.predict(photos)
    return len(photos) / (perf_counter() - began)


def figures(folder, scratch, rounds):
    stem = "train-20" if (folder / "train-20.csv").exists() else "train"
    path, photos = (
        scratch / f"{folder.name}.safetensors",
        [item.path for item in read_sources(folder / "test.csv").examples],
    )
    shipsight.train(folder / f"{stem}.csv", path, device="cpu")
    first, *later = (measured("-m", "shipsight", "predict", path, photos[0]).seconds for _ in range(4))
    model, rates = shipsight.load(path, device="cpu"), []
    for _ in range(rounds):
        peer = run(Path(__file__).with_name("peer.py"), folder, stem, "untrained")[0]["images_per_second"]
        rates.append((rate(model, photos), peer))
    ours, peer = map(statistics.median, zip(*rates, strict=True))
    return {
        "Photos/s": f"{ours:.1f}",
        "The peer's": f"{peer:.1f}",
        "÷ the peer's": f"{ours / peer:.2f}×",
        "One photo, whole command, first use": f"{first:.1f} s",
        "From the second use": f"{statistics.median(later):.2f} s",
        "`import torch, timm`": f"{measured('-c', 'import torch, timm').seconds:.2f} s",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with test.csv, and train-20.csv or train.csv")
    parser.add_argument("--rounds", type=int, default=1, help="of the peer and then us; medians are given")
    given = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as temporary:
        print_table({folder.name: figures(folder, Path(temporary), given.rounds) for folder in given.folders})
