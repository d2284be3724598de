import shutil

import numpy as np
import pytest
from helpers import QUICK

import shipsight
from shipsight.data.drawings import draw_set
from shipsight.metrics import paired_change


@pytest.mark.parametrize("copies", [1, 4])
def test_the_interval_covers_the_true_change(copies):
    random, covered = np.random.default_rng(0), []
    labels, groups = np.repeat([0, 1, 2], np.array([60, 20, 10]) * copies), np.arange(90).repeat(copies)
    for _ in range(400):
        gains = random.choice([-1, 0, 1], 90, p=[0.05, 0.8, 0.15]).repeat(copies)
        change, (low, high) = paired_change(gains, labels, groups)
        assert change == pytest.approx(np.mean([gains[labels == label].mean() for label in range(3)]))
        covered.append(low <= 0.1 <= high)
    assert 0.93 <= np.mean(covered) <= 0.995


def test_models_are_compared_on_photos_that_neither_saw(run, model, model_path, drawings, tmp_path):
    for kind, name in [("tug", "Buoy"), ("buoy", "tug"), ("frigate", "frigate")]:
        shutil.copytree(drawings / "train" / kind, tmp_path / "old" / name)
    shutil.copy(drawings / "test/frigate/100.jpg", tmp_path / "old/frigate")
    old = shipsight.train(draw_set(tmp_path / "old", 2, ("rock",)), tmp_path / "m", settings=QUICK)

    against = run("evaluate", model_path, drawings, "--against", tmp_path / "m", "--json").json["against"]
    assert (against["verdict"], against["left_out"], against["only_old"]) == ("better", 1, ["rock"])
    assert {name: (item["photos"], item["fixed"]) for name, item in against["per_class"].items()} == {
        "buoy": (4, 4),
        "frigate": (3, 0),
        "tug": (4, 4),
    }
    assert against["macro_accuracy"]["change"] == pytest.approx(2 / 3)
    assert old.evaluate(drawings, against=model).against.verdict == "worse"
    assert "no clear difference" in run("evaluate", model_path, drawings, "--against", model_path).out
    with pytest.raises(shipsight.ShipsightError, match="trained on every photo"):
        model.evaluate(drawings / "train/../train", against=model)
