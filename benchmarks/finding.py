"""How many 1080p frames a second a model's finder searches, and with naming too. Decoding is not counted."""

import argparse
import time

from measure import print_table

import shipsight
from shipsight.cli import keep_freed_memory
from shipsight.core.files import expand_folders
from shipsight.core.images import load_photo
from shipsight.detection.own import OwnFinder

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("frames", help="a folder with 1080p photos")
parser.add_argument("models", nargs="+")
given = parser.parse_args()
keep_freed_memory()
frames = [load_photo(path).pixels for path in expand_folders([given.frames])]
frames = [pixels for pixels in frames if pixels.shape[:2] == (1080, 1920)]


def rate(work):
    list(work(frames[:4]))
    began = time.perf_counter()
    list(work(frames))
    return f"{len(frames) / (time.perf_counter() - began):.1f}"


def rates(model):
    finder, batcher = OwnFinder(model.model), model.model.runtime.batcher
    return {
        "Finding": rate(lambda some: batcher.each(some, finder.detect)),
        "Finding and naming": rate(lambda some: model.stream(some, detect=True)),
    }


print_table({path: rates(shipsight.load(path)) for path in given.models})
