"""What models flag as unknown, and why: clear photos, the same in poor views, and photos of something else."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from measure import print_table
from PIL import Image, ImageFilter, ImageOps

import shipsight
from shipsight.core.files import images_under
from shipsight.data.sources import read_sources

VIEWS = {
    "Clear": lambda image: image,
    "Haze, half the contrast": lambda image: Image.blend(image, Image.new("RGB", image.size, (200, 205, 210)), 0.5),
    "Blur, 0.4% of the width": lambda image: image.filter(ImageFilter.GaussianBlur(0.004 * image.width)),
    "24 pixels wide": lambda image: ImageOps.contain(image, (24, 24)),
}


def spread(items, most):
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, most).astype(int))]


def flagged(answers):
    reasons = Counter(answer.unknown_reason for answer in answers if answer.unknown)
    why = f", mostly `{reasons.most_common(1)[0][0]}`" if reasons else ""
    return f"{100 * reasons.total() / len(answers):.0f}{why}"


def figures(model, examples, strangers, views):
    cells = {}
    for name in views:
        answers = model.predict(VIEWS[name](Image.open(item.path).convert("RGB")) for item in examples)
        right = np.mean([answer.label == item.label for answer, item in zip(answers, examples, strict=True)])
        cells[name] = f"{flagged(answers)} ({100 * right:.0f} right)"
    return cells | {"Unrelated photos": flagged(model.predict(strangers))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path)
    parser.add_argument("strangers", type=Path, help="a folder of unrelated photos")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--photos", type=int, default=150)
    parser.add_argument("--clear", action="store_true", help="leave out the poor views")
    given = parser.parse_args()
    examples = spread(read_sources(given.test).examples, given.photos)
    strangers, views = spread(list(images_under(given.strangers)), 60), list(VIEWS)[: 1 if given.clear else None]
    for path in given.models:
        print_table({path.stem: figures(shipsight.load(path), examples, strangers, views)})
