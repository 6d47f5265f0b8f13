import copy
from collections import OrderedDict

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from merbench import create
from merbench.plugins.classifier import quick_layers


def ststnet_twice(shape, padding=2):
    """The second is in PyTorch's own layers, and in double precision. Some of the norm's lines fall."""
    quick = create("classifier", "ststnet", padding=padding).build(shape, 3)
    quick.drop = nn.Identity()
    nn.init.normal_(quick.norm.weight)
    nn.init.normal_(quick.norm.bias)
    return quick, nn.Sequential(OrderedDict(copy.deepcopy(quick).named_children())).double()


def assert_learn_alike(quick, plain, x):
    ours, theirs, pull = quick(x), plain(x.double()), torch.randn(len(x), 3)
    assert_close(ours, theirs.float(), rtol=1e-4, atol=1e-4)
    (ours * pull).sum().backward()
    (theirs * pull).sum().backward()
    for own, other in zip(quick.parameters(), plain.parameters(), strict=True):
        assert_close(own.grad, other.grad.float(), rtol=0, atol=1e-3 * other.grad.abs().max() + 1e-6)
    assert_close(quick.state_dict(), plain.state_dict(), check_dtype=False, rtol=1e-5, atol=1e-6)


@settings(max_examples=15)
@given(st.integers(1, 4), st.integers(4, 13), st.integers(4, 13), st.integers(32, 50), st.integers(1, 2))
def test_ststnet_in_one_pass_has_pytorchs_outputs_gradients_and_statistics(planes, height, width, rows, padding):
    torch.manual_seed(0)
    quick, plain = ststnet_twice((planes, height, width), padding)
    x = torch.rand(rows, planes, height, width)
    assert quick_layers._suits_one_pass(x, list(quick)[1:5])
    assert_learn_alike(quick, plain, x)


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.norm.eval(),
        lambda network: network.conv.register_forward_hook(lambda layer, given, made: made.tanh() + 0),
        lambda network: setattr(network, "relu", nn.LeakyReLU(0.3)),
        lambda network: setattr(network.conv, "padding_mode", "reflect"),
        lambda network: setattr(network, "pool", nn.MaxPool2d(3)),
    ],
)
def test_a_change_to_ststnets_layers_counts_in_training(change):
    torch.manual_seed(0)
    networks = ststnet_twice((3, 10, 10))
    for network in networks:
        change(network)
    assert_learn_alike(*networks, torch.rand(40, 3, 10, 10) / 100)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_quick_pooling_equals_pytorchs_to_the_bit_with_ties_and_odd_sides(dtype):
    torch.manual_seed(0)
    x = torch.randint(-2, 3, (32, 6, 9, 7)).to(dtype, memory_format=torch.channels_last).requires_grad_()
    x.data[0, 0, 0, 1] = torch.nan
    ours, theirs, pull = quick_layers.SquarePool()(x), nn.MaxPool2d(2)(x), torch.randn(32, 6, 4, 3).to(dtype)
    assert type(ours.grad_fn) is not type(theirs.grad_fn)
    assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True, check_stride=True)
    assert torch.equal(*(torch.autograd.grad(own, x, pull)[0] for own in (ours, theirs)))
