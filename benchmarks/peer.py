"""The recipe that a practitioner would run instead: fastai's `fine_tune` on ConvNeXt-Tiny (ImageNet-22k).

Usage: python benchmarks/peer.py FOLDER TRAIN_TABLE_STEM [untrained]. Prints one line of JSON. Its times leave out
start-up. `untrained` skips the training, for when only its rate of predicting is wanted.
"""

import json
import sys
from pathlib import Path
from time import perf_counter

import pandas
from fastai.vision import all as fastai
from sklearn.metrics import balanced_accuracy_score

folder, stem = Path(sys.argv[1]), sys.argv[2]
fastai.set_seed(0)
began = perf_counter()
taught, test = (pandas.read_csv(folder / f"{name}.csv") for name in (stem, "test"))
# fastai needs a validation set. Repeating two rows satisfies it and costs no training photo.
table = pandas.concat([taught, taught[:2]], ignore_index=True)
table["check"] = table.index >= len(taught)
batches = fastai.ImageDataLoaders.from_df(
    table,
    folder,
    valid_col="check",
    bs=16,
    num_workers=0,
    item_tfms=fastai.Resize(224, "squish"),
    batch_tfms=fastai.aug_transforms(),
)
model = fastai.vision_learner(batches, "convnext_tiny.fb_in22k")
with model.no_logging(), model.no_bar():
    if sys.argv[3:] != ["untrained"]:
        model.fine_tune(10)
    training = perf_counter() - began
    probabilities = model.get_preds(dl=batches.test_dl([folder / path for path in test.path]))[0]
    predicting = perf_counter() - began - training

accuracy = balanced_accuracy_score(test.label, [batches.vocab[index] for index in probabilities.argmax(1).tolist()])
print(json.dumps({"macro_accuracy": accuracy, "train_seconds": training, "images_per_second": len(test) / predicting}))
