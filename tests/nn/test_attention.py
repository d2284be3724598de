import itertools

import pytest
import timm
import torch

from shipsight.fitting.pretrained import Weights
from shipsight.methods import method_named
from shipsight.nn.gates import ChannelGate, Gate, SpatialGate


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(gate):
    for parameter in gate.parameters():
        parameter.normal_(std=0.3)
    return gate


def body(method="multi-attention", **settings):
    chosen = method_named(method)
    torch.manual_seed(0)
    return chosen.network(chosen.configure({"backbone": "resnet18", "size": 64} | settings), 3, Weights()).body.eval()


def test_the_channel_gate_matches_a_loop_and_ignores_position_order():
    gate, maps = randomised(ChannelGate(32, gain=1)), torch.randn(1, 32, 3, 4)
    first, _, second = gate.mlp
    pooled = [torch.stack([pool(channel) for channel in maps[0]]) for pool in (torch.max, torch.mean)]
    weights = sum(second.weight @ (first.weight @ item + first.bias).relu() + second.bias for item in pooled).sigmoid()
    assert first.out_features == 2
    torch.testing.assert_close(gate(maps)[0], torch.stack([weights[at] * maps[0, at] for at in range(32)]))
    torch.testing.assert_close(gate.logits(maps.flatten(2)[..., torch.randperm(12)].view_as(maps)), gate.logits(maps))


@pytest.mark.parametrize("summed", [False, True])
def test_the_spatial_gate_matches_a_loop_and_ignores_channel_order(summed):
    gate, maps = randomised(SpatialGate(summed, gain=1)), torch.randn(1, 5, 3, 4)
    of_max, of_mean = gate.conv.weight[0, 0], gate.conv.weight[0, -1]
    for y, x in itertools.product(range(3), range(4)):
        logit = gate.conv.bias[0].clone()
        for v, u in itertools.product(range(3), range(4)):
            if abs(v - y) <= 1 and abs(u - x) <= 1:
                at = v - y + 1, u - x + 1
                logit += of_max[at] * maps[0, :, v, u].max() + of_mean[at] * maps[0, :, v, u].mean()
        torch.testing.assert_close(gate(maps)[0, :, y, x], logit.sigmoid() * maps[0, :, y, x])
    torch.testing.assert_close(gate.logits(maps[:, torch.randperm(5)]), gate.logits(maps))


@pytest.mark.parametrize(
    ("method", "settings", "streams", "channel", "spatial"),
    [
        ("multi-attention", {}, 2, 2, 2),
        ("multi-attention", {"layout": "trunk"}, 1, 2, 2),
        ("multi-attention", {"gates_after": "unit"}, 2, 4, 4),
        ("multi-attention", {"pretrained": False}, 2, 4, 4),
        ("multi-attention", {"frozen_blocks": 5}, 1, 0, 0),
        ("multi-attention", {"attention": "none"}, 2, 0, 0),
        ("ca-res", {}, 1, 2, 0),
        ("sa-res", {"frozen_blocks": 4}, 1, 0, 1),
    ],
)
def test_each_variant_has_its_gates_and_starts_as_the_ungated_backbone(method, settings, streams, channel, spatial):
    built, batch = body(method, **settings), torch.randn(2, 3, 64, 64)
    torch.manual_seed(0)
    plain = timm.create_model("resnet18", num_classes=0).eval()
    kinds = [type(module) for module in built.modules() if isinstance(module, Gate)]
    assert (kinds.count(ChannelGate), kinds.count(SpatialGate)) == (channel, spatial)
    torch.testing.assert_close(built(batch).vector, plain(batch).repeat(1, streams), atol=1e-4, rtol=1e-4)


def test_two_resnet_50_streams_give_4096_features_and_share_no_weights():
    built = body(backbone="resnet50")
    first, second = ({tensor.data_ptr() for tensor in stream.parameters()} for stream in built.streams)
    assert built(torch.randn(1, 3, 224, 224)).vector.shape == (1, 4096)
    assert not first & second
