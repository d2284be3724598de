"""How often each model's float32 export gives the original's label, with the original in each precision."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

import shipsight
from shipsight.data.sources import read_sources
from shipsight.runtime.devices import set_precision

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("models", nargs="+", type=Path)
parser.add_argument("--photos", type=int, default=200)
given = parser.parse_args()
examples = read_sources(given.data).examples
paths = [example.path for example in examples[:: max(1, len(examples) // given.photos)]][: given.photos]


def labels(model):
    return np.array([answer.label for answer in model.predict(paths)])


print(f"| Of {len(paths)} photos | Original in float32 | Original as it runs here |\n|---|---|---|")
for path in given.models:
    original = shipsight.load(path, device="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        original.export(Path(scratch) / "model.onnx")
        exported = labels(shipsight.load(Path(scratch) / "model.onnx"))
    usual = labels(original)
    set_precision(original.model.network.network, torch.float32)
    print(
        f"| `{original.metadata.method}` | {sum(labels(original) == exported)} | {sum(usual == exported)} |", flush=True
    )
