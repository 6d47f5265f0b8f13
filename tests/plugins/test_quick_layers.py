import copy
from collections import OrderedDict

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from merbench import create
from merbench.plugins.classifier import quick_layers, quick_stream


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


def stream_twice():
    """The second is in PyTorch's own layers, and in double precision."""
    quick = create("classifier", "off-apexnet").build((1, 4, 4), 3).stream[0]
    quick.append(nn.AdaptiveAvgPool2d((3, 1))).append(nn.Flatten()).append(nn.Linear(48, 3))
    return quick, nn.Sequential(OrderedDict(copy.deepcopy(quick).named_children())).double()


@settings(max_examples=15)
@given(st.integers(4, 9), st.integers(4, 50), st.integers(32, 40))
@example(4, 16, 32)
@example(5, 33, 32)
def test_off_apexnets_stream_in_one_pass_has_pytorchs_outputs_and_gradients(height, width, rows):
    torch.manual_seed(0)
    quick, plain = stream_twice()
    x = torch.randn(rows, 1, height, width)
    assert quick_stream._suits_one_pass(x, list(quick)[:2])
    assert quick_stream._suits_one_pass(quick[:3](x), list(quick)[3:5])
    assert_learn_alike(quick, plain, x)


@pytest.mark.parametrize(
    "change",
    [
        lambda stream: stream.conv1.register_forward_hook(lambda layer, given, made: made.tanh()),
        lambda stream: setattr(stream, "pool1", nn.AvgPool2d(2)),
        lambda stream: setattr(stream, "pool2", nn.MaxPool2d(2, 1)),
        lambda stream: setattr(stream.conv1, "padding_mode", "reflect"),
    ],
)
def test_a_change_to_off_apexnets_layers_counts_in_training(change):
    torch.manual_seed(0)
    streams = stream_twice()
    for stream in streams:
        change(stream)
    assert_learn_alike(*streams, torch.randn(32, 1, 8, 8))


def test_of_equal_values_the_first_gets_the_gradient_as_in_pytorch():
    torch.manual_seed(0)
    streams = stream_twice()
    whole = {name: torch.randint(-1, 2, own.shape) for name, own in streams[0].state_dict().items() if "conv" in name}
    gradients, x = [], torch.randint(2, (32, 1, 9, 12))
    for stream in streams:
        stream.load_state_dict(whole, strict=False)
        given = x.to(stream.conv1.weight.dtype).requires_grad_()
        gradients.append(
            torch.autograd.grad(stream[:6](given).sum(), [given, stream.conv1.weight, stream.conv2.weight])
        )
    assert_close(*gradients, rtol=0, atol=0, check_dtype=False)


def test_a_weight_that_has_turned_nan_shows_in_off_apexnets_output():
    quick, _ = stream_twice()
    quick.conv1.weight.data[0, 0, 0, 0] = torch.nan
    assert quick(torch.randn(32, 1, 8, 8)).isnan().all()
