import math

import numpy as np
import pytest
import timm
import torch
from torchvision.ops import box_iou, generalized_box_iou

from shipsight.fitting.gradient.muon import orthogonalised
from shipsight.nn.dense import Cells, widened
from shipsight.nn.dense_loss import IGNORED, PADDING, TARGET, assign, dense_loss
from shipsight.nn.folding import fold_batch_norms
from shipsight.nn.judge import Judge
from shipsight.runtime.onnx_runtime import OnnxRuntime
from shipsight.runtime.tracing import to_graph


def some_cells():
    torch.manual_seed(0)
    centres = torch.cartesian_prod(*[8 * torch.arange(8) + 4.0] * 2)
    reach = 2 + 14 * torch.rand(2, 64, 4)
    return Cells(torch.randn(2, 64), torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2), centres)


BOXES = torch.tensor(
    [
        [[2, 2, 40, 30, TARGET], [49, 49, 51, 51, TARGET], [0, 40, 20, 64, IGNORED]],
        [[0, 0, 0, 0, PADDING]] * 3,
    ]
).float()


def test_a_large_target_takes_nine_cells_and_a_speck_those_around_it():
    weight, _, target = assign(some_cells(), BOXES)
    assert target[0, weight[0] > 0].bincount().tolist() == [9, 4]
    assert (weight[0].max(), weight[1].max()) == (1, 0)


def test_the_loss_is_that_of_a_slow_loop():
    cells = some_cells()
    weight, _, target = assign(cells, BOXES)
    scores = edges = 0
    for photo, cell in np.ndindex(2, 64):
        quality, (x, y) = 0, cells.centres[cell]
        if weight[photo, cell]:
            found, true = widened(cells.boxes[photo, cell, None]), widened(BOXES[photo, target[photo, cell], None, :4])
            quality = max(0.15, float(box_iou(found, true)))
            gaps = [abs(found[0, at] - true[0, at]) / (true[0, 2 + at % 2] - true[0, at % 2]) for at in range(4)]
            edges += weight[photo, cell] * (1 - float(generalized_box_iou(found, true)) + sum(gaps) / 4)
        elif photo == 0 and x < 22 and y > 38:
            continue
        score = float(cells.logits[photo, cell].sigmoid())
        scores -= (score - quality) ** 2 * (quality * math.log(score) + (1 - quality) * math.log(1 - score))
    assert float(dense_loss(cells, BOXES)) == pytest.approx(float(2 * scores / 13 + edges / weight.sum()), rel=1e-4)
    assert dense_loss(cells, BOXES * 0).isfinite()


def test_folding_batch_norm_changes_no_output():
    network = timm.create_model("mobilenetv4_conv_small", num_classes=0)
    pictures = torch.randn(4, 3, 64, 64)
    for _ in range(30):
        network(pictures)
    before = network.eval()(pictures)
    fold_batch_norms(network)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    assert torch.allclose(network(pictures), before, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muons_update_keeps_the_singular_vectors_and_evens_their_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = left.T @ orthogonalised(left * torch.logspace(-1.5, 0, 16) @ right) @ right.T
    assert 0.6 < values.diagonal().min() < values.diagonal().max() < 1.3
    assert (values - values.diagonal().diag()).abs().max() < 1e-3


def test_the_judge_doubts_only_what_is_like_its_false_alarms():
    torch.manual_seed(0)
    targets, clutter = (torch.nn.functional.normalize(torch.randn(30, 50) + 5 * axis) for axis in torch.eye(50)[:2])
    judge = Judge.fitted(targets[:20], clutter[:20])
    assert judge(targets[20:]).min() > 0.9
    assert judge(clutter[20:]).mean() < 0.25


def test_the_judge_exports():
    torch.manual_seed(0)
    judge, directions = Judge.fitted(torch.randn(9, 6), torch.randn(9, 6)), torch.randn(5, 6)
    graph = to_graph(judge, directions, ["plausibility"], any_size=False)
    (outputs,) = OnnxRuntime(graph.SerializeToString()).run([directions.numpy()])
    assert outputs["plausibility"] == pytest.approx(judge(directions).numpy(), abs=1e-5)
