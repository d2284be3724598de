import numpy as np
import pytest
import scipy.linalg
import timm
import torch

from shipsight.core.boxes import centrality, centres_of
from shipsight.nn.encoders.dinov2 import DinoEncoder
from shipsight.nn.locate import attention_box
from shipsight.nn.novelty import NOISE, Novelty
from shipsight.nn.patches import cells_of, grid_for, whole_frames
from shipsight.nn.pooling import CovariancePooling, matrix_root
from shipsight.runtime.devices import set_precision


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("aspect", [0.2, 0.75, 1, 1.5, 3.33, 6])
def test_the_grid_covers_the_whole_box_with_near_square_cells(aspect):
    rows, columns = grid_for(torch.tensor(aspect), 270)
    cells = cells_of(rows, columns, 270).unique(dim=0)
    assert float((cells[:, 2:] - cells[:, :2]).prod(1).sum()) == pytest.approx(1, abs=1e-4)
    assert columns / rows == pytest.approx(aspect, rel=0.2)


def test_patches_on_the_native_grid_give_timms_own_tokens_and_attention():
    vit = timm.create_model("vit_small_patch14_dinov2", img_size=56, depth=3, init_values=1.0).eval()
    for block in vit.blocks:
        torch.nn.init.normal_(block.attn.qkv.bias)
    encoder, attention = DinoEncoder(vit, (3,)), []
    encoder.set_precision(torch.float32)
    vit.blocks[-1].attn.fused_attn = False
    vit.blocks[-1].attn.attn_drop.register_forward_hook(lambda _, inputs, output: attention.append(output))
    picture = 255 * torch.rand(3, 56, 56)
    expected = vit.forward_features((picture[None] - encoder.mean) / encoder.std)
    view, _ = encoder([picture], whole_frames([picture]), 16)
    averaged = attention[0][:, :, 0, 1:].mean(1)
    torch.testing.assert_close(view.patches[:, 0], expected[:, 1:], atol=1e-4, rtol=0)
    torch.testing.assert_close(view.summary, expected[:, 0], atol=1e-4, rtol=0)
    torch.testing.assert_close(view.attention, averaged / averaged.sum(), atol=1e-5, rtol=0)


def box_in_cells(attention):
    grid = torch.tensor(9), torch.tensor(30)
    return attention_box(
        attention.flatten(), centrality(centres_of(cells_of(*grid, 270)), torch.sin), *grid
    ) * torch.tensor([30, 9, 30, 9])


def test_the_box_takes_the_connected_vessel_and_not_one_cut_by_the_frame():
    attention = torch.full((9, 30), 0.01)
    attention[3:6, 10:20] = 1
    attention[0:3, 0:3] = 1.5
    assert box_in_cells(attention).tolist() == pytest.approx([10, 3, 20, 6], abs=0.6)
    assert box_in_cells(torch.ones(9, 30)).tolist() == pytest.approx([0, 0, 30, 9])


def test_the_box_moves_smoothly_as_a_faint_bow_crosses_the_threshold():
    attention, edges = torch.zeros(9, 30), []
    attention[3:6, 10:20] = 1
    for strength in np.linspace(0, 0.8, 81):
        attention[3:6, 20:24] = strength
        edges.append(float(box_in_cells(attention)[2]))
    assert edges[-1] - edges[0] > 3
    assert np.diff(edges).max() < 0.3


def test_the_matrix_root_converges_to_scipys():
    half = torch.randn(6, 40, dtype=torch.float64)
    matrix = half @ half.T
    assert np.allclose(matrix_root(matrix, steps=15), scipy.linalg.sqrtm((matrix / matrix.trace()).numpy()))


def test_pooling_matches_numpy_on_principal_axes():
    tokens, weights = torch.randn(1, 50, 8) * torch.arange(1, 9) + 3, torch.rand(50).softmax(0)
    pooling = CovariancePooling(1, 8, 4)
    pooling.fit([tokens], whitening=0.5)
    projected = (tokens[0] @ pooling.axes[0]).numpy()
    assert np.allclose(np.cov(projected.T, bias=True), np.eye(4), atol=1e-3)
    upper = scipy.linalg.sqrtm(np.cov(projected.T, aweights=weights.numpy()))[np.triu_indices(4)]
    assert np.allclose(pooling(tokens[None], weights[None])[0], upper / np.linalg.norm(upper), atol=1e-3)


def test_novelty_without_a_group_equals_forgetting_that_group():
    embeddings, groups = torch.randn(20, 30), torch.arange(20).numpy() // 3
    novelty = Novelty.remembering(embeddings[:13], slice(10, None))
    found = novelty.without_own_group(embeddings, groups, embeddings[:13], groups[:13])
    centred = embeddings - novelty.centre
    spread = centred[:13, 10:].square().sum(1).mean().sqrt()

    def variance(rows, index):
        others = rows[:13][groups[:13] != groups[index]]
        similarity, kernel = others @ rows[index] + 1, others @ others.T + 1 + NOISE * torch.eye(len(others))
        return rows[index].square().sum() + 1 - similarity @ torch.linalg.solve(kernel, similarity)

    for index in range(20):
        assert abs(found.variance[index] - variance(torch.nn.functional.normalize(centred), index)) < 1e-3
        assert abs(found.distance[index] - spread * variance(centred[:, 10:] / spread, index).sqrt()) < 1e-3
    # A photo of a new group gets what it would get in use.
    torch.testing.assert_close(found.distance[15:], novelty(embeddings).distance[15:], atol=0.03, rtol=0)


def test_the_quick_bfloat16_attention_agrees_with_float32_even_when_keys_share_a_large_offset():
    torch.manual_seed(0)
    vit = timm.create_model("vit_small_patch14_dinov2", img_size=56, depth=1, init_values=1.0).eval()
    vit.blocks[0].attn.qkv.bias.data[384:768] = 8
    vit.blocks[0].attn.qkv.weight.data *= 3
    network, pictures, tokens = DinoEncoder(vit, (1,)), [255 * torch.rand(3, 56, 56)], []
    for dtype in (torch.bfloat16, torch.float32):
        set_precision(network, dtype)
        tokens.append(network(pictures, whole_frames(pictures), 16)[0].patches)
    assert 0 < (tokens[0] - tokens[1]).abs().mean() < 0.01
