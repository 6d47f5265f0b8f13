import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from merbench import Context, NetworkClassifier, create

X, Y = np.random.default_rng(0).normal(size=(12, 4)), np.arange(12) % 3
# At this rate a fit ends with the weights that it began with.
STILL = {"epochs": 1, "learning_rate": 1e-12}


class Hidden(NetworkClassifier):
    def build(self, shape, classes):
        return nn.Sequential(nn.Linear(shape[0], 3), nn.Tanh(), nn.Linear(3, classes))


class FixedClasses(Hidden):
    def build(self, shape, classes):
        return super().build(shape, 3)


def started(model, state):
    model.start_from(state)
    return model


@pytest.mark.parametrize(("network", "classes"), [(Hidden, 3), (Hidden, 5), (FixedClasses, 3)])
def test_the_body_is_pretrained_and_the_logits_are_fresh(network, classes):
    other, context = np.arange(12) % classes, Context()
    state = network(epochs=1, pretrain_epochs=4, learning_rate=0.1).pretrain(X, other, context)
    assert [(name, step) for name, _, step in context.records.metrics] == [("pretrain_loss", i) for i in (1, 2, 3, 4)]
    trained = network(epochs=4, learning_rate=0.1).fit(X, other).state()
    fresh, tuned = network(**STILL).fit(X, Y).state(), started(network(**STILL), state).fit(X, Y).state()
    for part in ("weight", "bias"):
        assert_allclose(tuned[f"network.0.{part}"], trained[f"network.0.{part}"], atol=1e-9)
        assert_allclose(tuned[f"network.2.{part}"], fresh[f"network.2.{part}"], atol=1e-9)


def test_pretraining_lasts_epochs_by_default_and_leaves_the_instance_alone():
    model = Hidden(epochs=3, learning_rate=0.1)
    state = model.pretrain(X, Y, Context())
    plain = Hidden(epochs=3, learning_rate=0.1).fit(X, Y)
    assert_array_equal(state["network.0.weight"], plain.state()["network.0.weight"])
    assert_array_equal(model.fit(X, Y).outputs(X), plain.outputs(X))


def test_a_weights_file_starts_the_pretraining_and_not_the_folds_logits(tmp_path):
    ones = {name: torch.ones_like(tensor) for name, tensor in Hidden().build((4,), 3).state_dict().items()}
    torch.save(ones, path := tmp_path / "w.pt")
    state = Hidden(weights=path, **STILL).pretrain(X, Y, Context())
    tuned = started(Hidden(weights=path, **STILL), state).fit(X, Y).state()
    assert_allclose(tuned["network.0.weight"], 1)
    assert_allclose(tuned["network.2.weight"], Hidden(**STILL).fit(X, Y).state()["network.2.weight"], atol=1e-9)


def test_pretraining_goes_through_a_subclasss_own_fit():
    class Doubling(Hidden):
        def fit(self, X, y):
            return super().fit(2 * X, y)

    ours, plain = Doubling(epochs=2).pretrain(X, Y, Context()), Hidden(epochs=2).pretrain(2 * X, Y, Context())
    assert_array_equal(ours["network.0.weight"], plain["network.0.weight"])


def test_lazy_layers_on_named_inputs_are_pretrained():
    class Sum(nn.Module):
        def forward(self, inputs):
            return sum(inputs.values())

    class Lazy(NetworkClassifier):
        consumes = "inputs"

        def build(self, shape, classes):
            return nn.Sequential(Sum(), nn.LazyLinear(3), nn.LazyLinear(classes))

    inputs = {"a": X, "b": X**2}
    state = Lazy(epochs=3, learning_rate=0.1).pretrain(inputs, Y, Context())
    assert set(state) == {"inputs", "network.1.weight", "network.1.bias"}
    tuned = started(Lazy(**STILL), state).fit(inputs, Y).state()
    assert_allclose(tuned["network.1.weight"], state["network.1.weight"], atol=1e-9)


def test_what_pretraining_cant_give_is_noted():
    class Linear(NetworkClassifier):
        def build(self, shape, classes):
            return nn.Linear(shape[0], classes)

    for network, note in ((Hidden, "shape (2,), gave no fitting weights for 0.weight"), (Linear, "has no effect")):
        state, context = network(epochs=1).pretrain(X[:, :2], Y, Context()), Context()
        started(network(epochs=1), state).fit(X, Y, context=context)
        assert note in context.records.notes[0]


@pytest.mark.parametrize(
    ("name", "shape", "options", "heads", "width"),
    [
        ("off-apexnet", (2, 8, 8), {}, {"output"}, 1024),
        ("ststnet", (3, 12, 12), {}, {"output"}, 16 * 2 * 2),
        ("dual-inception", (2, 8, 8), {}, {"output"}, 1024),
        ("sssnet", (3, 16, 16), {}, {"output"}, 256),
        ("dssn", (3, 8, 8), {"size": 35}, {"output"}, 256),
        ("dtscnn", (1, 32, 32, 32), {}, {"slow.head", "fast.head"}, 2 * 128),
        ("cnn-lstm", (5, 8, 8), {"frame_epochs": 1}, {"frames.class_head", "sequence.output"}, 512),
    ],
)
def test_every_built_in_network_is_pretrained_and_embeds(name, shape, options, heads, width):
    rows = np.random.default_rng(0).normal(size=(6, *shape))
    state = create("classifier", name, epochs=1, **options).pretrain(rows, Y[:6], Context(1))
    model = started(create("classifier", name, **STILL, **options), state).fit(rows, Y[:6])
    weights = {f"network.{key}": tensor.detach() for key, tensor in model.network.named_parameters()}
    assert weights.keys() - state.keys() == {f"network.{head}.{part}" for head in heads for part in ("weight", "bias")}
    for key in weights.keys() & state.keys():
        assert_allclose(weights[key], state[key], atol=1e-9)
    assert model.embed(rows).shape == (6, width)
