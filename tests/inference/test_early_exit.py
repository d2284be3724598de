import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import KINDS, QUICK, blotches

import shipsight
from shipsight.data.drawings import draw, draw_set
from shipsight.nn.encoders.dinov2 import DinoEncoder, resample_positions
from shipsight.nn.patches import cells_of, cut, grid_for, mirrored
from shipsight.training.early_exit import MOST_CHANGED, least_margin

KNOWN = [draw(kind, seed) for kind in KINDS for seed in range(100, 104)]
STRANGE = [draw("rock", 1), blotches(2, (300, 200))]


def test_only_doubtful_photos_get_a_second_pass_and_unknowns_are_the_zooms(model, monkeypatch):
    thorough, passes, encode = shipsight.Recognizer(model.model.thorough()), [], DinoEncoder.forward
    monkeypatch.setattr(
        DinoEncoder, "forward", lambda *given, **named: passes.extend(given[1]) or encode(*given, **named)
    )
    answers = model.predict(KNOWN)
    assert len(passes) < 1.5 * len(KNOWN)
    for answer, zoomed in zip(answers, thorough.predict(KNOWN), strict=True):
        assert (answer.label, answer.box) == (zoomed.label, zoomed.box)
        assert answer.unknown <= zoomed.unknown
    assert [item.unknown_score for item in model.predict(STRANGE)] == pytest.approx(
        [item.unknown_score for item in thorough.predict(STRANGE)], rel=0.02
    )
    assert (model.embed(KNOWN[:2]) == thorough.embed(KNOWN[:2])).all()


def test_explain_shows_the_views_that_the_answer_used(model):
    pictures = [*KNOWN[::3], *STRANGE]
    outputs, explained = model.model.runtime.run([np.array(item) for item in pictures]), model.explain(pictures)
    assert {bool(item["zoomed"]) for item in outputs} == {True, False}
    for output, item in zip(outputs, explained, strict=True):
        assert ("Attention in the zoom" in item.attention) == output["zoomed"]
        assert item.prediction.confidence == pytest.approx(output["probabilities"].max(), abs=0.03)


def test_the_export_branches_as_the_model_does(model, tmp_path):
    model.export(path := tmp_path / "model.onnx")
    graph, session = onnx.load(path).graph, onnxruntime.InferenceSession(path)
    (branch,) = (node for node in graph.node if node.op_type == "If")
    assert max(len(arm.g.node) for arm in branch.attribute) > len(graph.node) / 2
    pictures = [np.array(item) for item in KNOWN + STRANGE]
    for forced, expected in [(False, model.model.runtime), (True, model.model.runtime.thorough())]:
        ours = [
            session.run(["probabilities", "zoomed"], {"image": item, "always_zoom": np.array(forced)})
            for item in pictures
        ]
        theirs = expected.run(pictures)
        assert [item[0].argmax() for item in ours[:12]] == [item["probabilities"].argmax() for item in theirs[:12]]
        assert sum(new[1] != old.get("zoomed", True) for new, old in zip(ours, theirs, strict=True)) <= 2 * (not forced)


def test_too_few_photos_to_set_a_bar_always_zoom_until_more_are_added(drawings, tmp_path):
    few = shipsight.train(draw_set(tmp_path, 4, KINDS, first_seed=300), settings=QUICK)
    assert few.metadata.calibration.early_exit is None
    assert shipsight.train(drawings, from_model=few).metadata.calibration.early_exit.share > 0.5


@pytest.mark.parametrize("photos", [40, 600])
def test_the_bar_holds_on_new_photos_even_when_few_set_it(photos):
    random, changed, stopped = np.random.default_rng(0), [], []
    for _ in range(200):
        margins = random.uniform(0, 0.6, photos + 2000)
        leads = margins + random.normal(0, 0.08, len(margins))
        bar = least_margin(margins[:photos], leads[:photos])
        assert (leads[:photos][margins[:photos] > bar] < 0).sum() <= MOST_CHANGED * photos
        changed.append(((margins > bar) & (leads < 0))[photos:].mean())
        stopped.append((margins > bar)[photos:].mean())
    assert np.mean(changed) < 2 * MOST_CHANGED
    assert np.mean(stopped) > 0.65


@pytest.mark.parametrize("aspect", [0.01, 0.6, 1, 3.3, 80])
def test_positions_resampled_by_axis_are_those_of_cutting_out_each_cell(aspect):
    table, grid = torch.randn(37 * 37, 5), grid_for(torch.tensor(float(aspect)), 270)
    for cells in (cells_of(*grid, 270), mirrored(cells_of(*grid, 270))):
        expected = cut(table.T.reshape(5, 37, 37), cells * 37, 1, 1).flatten(1)
        torch.testing.assert_close(resample_positions(table, cells, *grid), expected, atol=1e-4, rtol=0)
