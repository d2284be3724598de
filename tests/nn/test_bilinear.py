import pytest
import torch
from torch import nn

from shipsight.fitting.pretrained import Weights
from shipsight.methods import method_named
from shipsight.nn.encoders.inception import Incep
from shipsight.nn.pooling import bilinear_pool


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def body(method, **settings):
    chosen = method_named(method)
    return chosen.network(chosen.configure({"preset": "paper"} | settings), 2, Weights()).body.eval()


def test_pooling_matches_a_loop_and_ignores_position_order():
    first, second = torch.randn(1, 3, 2, 4), torch.randn(1, 5, 2, 4)
    mean = sum(torch.outer(first[0, :, y, x], second[0, :, y, x]) for y in range(2) for x in range(4)).flatten() / 8
    rooted, order = mean.sign() * mean.abs().sqrt(), torch.randperm(8)
    torch.testing.assert_close(bilinear_pool(first, second)[0], rooted / rooted.norm(), atol=1e-3, rtol=0)
    shuffled = (maps.flatten(2)[..., order].view_as(maps) for maps in (first, second))
    torch.testing.assert_close(bilinear_pool(*shuffled), bilinear_pool(first, second))


def test_zero_input_has_finite_gradients():
    maps = torch.zeros(1, 4, 2, 2, requires_grad=True)
    bilinear_pool(maps, maps).sum().backward()
    assert maps.grad.isfinite().all()


def test_pooling_does_not_overflow_under_half_precision():
    maps = torch.full((1, 4, 28, 28), 10.0, dtype=torch.float16)
    with torch.autocast("cpu", torch.float16):
        torch.testing.assert_close(bilinear_pool(maps, maps), torch.full((1, 16), 0.25))


@torch.no_grad()
def test_at_paper_size_both_branches_give_28_by_28_by_512():
    built = body("inception-bcnn")
    shapes = []
    for stage in [*built.branches["inception"], built.branches["vgg"]]:
        stage.register_forward_hook(lambda _, inputs, output: shapes.append(tuple(output.shape[1:3])))
    assert built(torch.randn(1, 3, 448, 448)).vector.shape == (1, 262_144)
    assert shapes == [(512, 28), (64, 448), (128, 224), (256, 112), (512, 56), (512, 28)]


@pytest.mark.parametrize(("kernel", "stacks", "reach"), [(3, 1, 3), (5, 2, 9), (7, 2, 13), (7, 1, 7)])
def test_a_module_sees_as_far_as_its_factorised_kernels(kernel, stacks, reach):
    maps = torch.randn(4, 8, 15, 15, requires_grad=True)
    Incep(8, 64, kernel, stacks).eval()(maps)[:, :, 7, 7].sum().backward()
    seen = maps.grad.abs().sum((0, 1)) > 0
    assert (seen.any(0).sum(), seen.any(1).sum()) == (reach, reach)


@pytest.mark.parametrize(("stacks", "depth"), [(1, 13), (2, 17)])
def test_the_longest_path_has_the_stated_depth(stacks, depth):
    branch = body("bcnn-i", stacks=stacks).branches["inception"]
    longest = [*branch[:2], *(stage[1].paths[2] for stage in branch[2:])]
    assert sum(isinstance(layer, nn.Conv2d) for part in longest for layer in part.modules()) == depth


def test_the_variants_have_their_branches():
    expected = {"bcnn": ["vgg"], "bcnn-i": ["inception"], "bcnn-ii": ["vgg", "inception"]}
    assert {name: list(body(name).branches) for name in expected} == expected
