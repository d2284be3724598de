"""How many planted faults `audit` finds: flipped labels, and resized, mirrored or recompressed copies."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import print_table
from PIL import Image, ImageOps

import shipsight
from shipsight.core.progress import Progress
from shipsight.data.copies import find_copies
from shipsight.data.examples import Dataset
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.links import components
from shipsight.data.sources import read_sources

COPIES = {
    "Resized": lambda image, path: image.resize((image.width // 2, image.height // 2)).save(path, quality=90),
    "Halved and shifted": lambda image, path: image.reduce(2).save(path, quality=90),  # An odd side gains a pixel.
    "Mirrored": lambda image, path: ImageOps.mirror(image).save(path, quality=90),
    "Recompressed": lambda image, path: image.save(path, quality=30),
}


def flips_found(examples, seed):
    random, classes = np.random.default_rng(seed), {example.label for example in examples}
    flipped = {examples[at].path for at in random.choice(len(examples), len(examples) // 20, replace=False)}
    noisy = [
        replace(item, label=str(random.choice(sorted(classes - {item.label})))) if item.path in flipped else item
        for item in examples
    ]
    top = shipsight.audit(Dataset(noisy)).suspects[: len(examples) // 10]
    return len(flipped & {Path(suspect.path) for suspect in top}) / len(flipped)


def copies_found(examples):
    def sets(listed):
        return components(find_copies(fingerprint_all(Dataset(listed), Progress())), len(listed))

    cells = {"Copies among the originals": str(len(examples) - len(set(sets(examples))))}
    for name, save in COPIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            copies = [replace(item, path=Path(scratch) / f"{at}.jpg") for at, item in enumerate(examples)]
            for original, copy in zip(examples, copies, strict=True):
                save(Image.open(original.path).convert("RGB"), copy.path)
            cells[f"{name} copies found"] = f"{np.equal(*np.split(sets(examples + copies), 2)).mean():.1%}"
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, help="labels are flipped in the first")
    given = parser.parse_args()
    listed = {str(path): read_sources(path).examples for path in given.data}
    print_table({name: copies_found(examples) for name, examples in listed.items()})
    shares = [flips_found(next(iter(listed.values())), seed) for seed in range(3)]
    print("Of 5% of labels flipped, in the top 10%, in three draws:", ", ".join(f"{share:.0%}" for share in shares))
