import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from merbench import Context, NetworkClassifier
from merbench.nn.halving import HalvedWithAdam, halved_weights
from merbench.nn.recipe import Recipe

X = np.random.default_rng(0).normal(size=(12, 400)).astype(np.float32)
Y = np.arange(12) % 3


class Wide(NetworkClassifier):
    bfloat16 = True

    def build(self, shape, classes):
        return nn.Sequential(nn.Linear(shape[0], 320), nn.ReLU(), nn.Linear(320, classes))


class WithPyTorchsAdam(Wide):
    def make_optimiser(self, network):
        return super().make_optimiser(network)


def in_bfloat16():
    return Context(0, "cpu", "bfloat16")


@given(
    kind=st.sampled_from([torch.optim.Adam, torch.optim.AdamW]),
    decay=st.sampled_from([0, 0.3]),
    betas=st.tuples(st.floats(0, 0.95), st.floats(0.5, 0.999)),
    size=st.integers(1, 70),
    seed=st.integers(0, 99),
)
def test_each_step_is_pytorchs_and_leaves_the_rounded_weight_in_use(kind, decay, betas, size, seed):
    random = torch.Generator().manual_seed(seed)
    ours = nn.Parameter(torch.randn(3, size, generator=random))
    theirs = copy.deepcopy(ours)
    optimisers = [kind([own], 0.01, betas, eps=1e-3, weight_decay=decay) for own in (ours, theirs)]
    halved = HalvedWithAdam(ours, optimisers[0])
    for step in range(5):
        gradient, rounded = torch.randn(size, 3, generator=random).bfloat16().T, ours.detach().bfloat16()
        with halved.in_use():
            assert torch.equal(ours, rounded)
            # A layer may go unused in a step.
            ours.grad, theirs.grad = (None, None) if step == 2 else (gradient, gradient.float())
        for optimiser in optimisers:
            optimiser.step()
            optimiser.param_groups[0]["lr"] *= 0.7
        assert_allclose(ours.detach(), theirs.detach(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"optimiser": "adamw", "weight_decay": 0.5, "schedule": "one-cycle"}])
def test_a_network_learns_what_it_would_with_pytorchs_adam(options):
    ours, theirs = (
        kind(epochs=3, batch_size=6, learning_rate=0.01, **options).fit(X, Y, context=in_bfloat16())
        for kind in (Wide, WithPyTorchsAdam)
    )
    assert_allclose(ours.network[0].weight.detach(), theirs.network[0].weight.detach(), atol=1e-3)
    assert_array_equal(ours.predict(X), Y)


def test_a_weight_that_was_set_between_two_epochs_is_the_one_that_trains():
    seen = []

    class Watched(Wide):
        def loss(self, network, X, y):
            seen.append(bool(network[0].weight.any()))
            return super().loss(network, X, y)

    model = Watched(epochs=2)
    for _ in model.fit_staged(X, Y, [1, 2], context=in_bfloat16()):
        model.network[0].weight.data.zero_()
    assert seen == [True, False]


@pytest.mark.parametrize(
    ("recipe", "steps_itself"), [(Recipe(), True), (Recipe(optimiser="sgd"), False), (WithPyTorchsAdam(), False)]
)
def test_any_other_optimiser_gets_the_gradient(recipe, steps_itself):
    layer = nn.Linear(400, 400, bias=False)
    (halved,) = halved_weights(layer, recipe, recipe.make_optimiser(layer))
    with halved.in_use():
        layer.weight.sum().backward()
    assert (layer.weight.grad is None) == steps_itself
