"""Redraws the README's pictures: the chart, from the table in docs/benchmarks.md, or the demo's scene."""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shipsight.cli.demo import show_scenes

DOCS = Path(__file__).parent.parent / "docs"
LINES = {"`--quality best`": "#14629e", "Default": "#4aa3c7", "Peer": "#b8381f", "Names alone": "#7a5195"}


def chart():
    rows = re.findall(r"^\| ([^|,]+), (\d+) a class \|(.*)\|$", (DOCS / "benchmarks.md").read_text(), re.MULTILINE)
    figure = Figure((9, 2.9), layout="constrained")
    titles = ["Canal boats, 13 types", "Ships, 5 types", "Cars, 27 models"]
    for column, axes in enumerate(figure.subplots(1, 3, sharey=True)):
        for name, colour in LINES.items():
            cells = [(int(each), row.split("|")[column].split()) for line, each, row in rows if line == name]
            points = np.array([(each, float(cell[0])) for each, cell in cells if cell]).reshape(-1, 2)
            axes.plot(*points.T, "o-", color=colour, label=name.strip("`").replace("Peer", "fastai"))
        axes.set(title=titles[column], xlabel="Photos a class", xticks=[0, 5, 20], xlim=(-1.5, 22))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.axes[0].set_ylabel("Macro accuracy, %")
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "accuracy.png", dpi=100)


def scene():
    with tempfile.TemporaryDirectory() as scratch:
        show_scenes(Path(scratch), "auto")
        shutil.copy(Path(scratch) / "found/harbour.jpg", DOCS / "scene.jpg")


if __name__ == "__main__":
    pictures = {"chart": chart, "scene": scene}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", choices=pictures)
    pictures[parser.parse_args().picture]()
