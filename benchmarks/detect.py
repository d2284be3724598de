"""`predict --detect` beside `predict`, on photos that have one label each."""

import argparse

import numpy as np
from measure import print_table

import shipsight
from shipsight.data.sources import read_sources

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("data")
parser.add_argument("--empty", help="the class that has no vessel")
given = parser.parse_args()

model, examples = shipsight.load(given.model), read_sources(given.data).examples
truth, paths = np.array([example.label for example in examples]), [example.path for example in examples]
scenes = model.predict(paths, detect=True)
missed = np.array([not scene.vessels for scene in scenes]) & (truth != given.empty)
plain, detected = (
    np.array([answer.label or given.empty for answer in answers]) == truth for answers in (model.predict(paths), scenes)
)
cells = {
    name: f"{100 * np.mean([right[truth == label].mean() for label in set(truth)]):.1f}"
    for name, right in [("`predict`", plain), ("`--detect`", detected), ("Misses counted as wrong", detected & ~missed)]
}
print_table({"Macro accuracy": cells | {"Misses": f"{missed.sum()} of {len(truth)}"}})
