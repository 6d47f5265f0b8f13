"""A network with several named inputs, and the embeddings of any network."""

import io
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score
from torch import nn

from merbench import Context, Flow, InputError, NetworkClassifier, create

EXAMPLES = Path(__file__).parents[2] / "examples"
Y = np.arange(18) % 3


def mixed_inputs():
    rng = np.random.default_rng(0)
    return {
        "face/left.eye": rng.integers(4, size=(18, 2, 6, 6), dtype=np.uint8),
        "動き\0": rng.normal(size=(18, 1, 4, 4, 4)),
        "": rng.random((18, 5)) > 0.5,
        "shape": rng.normal(size=18).astype(np.float16),
    }


class Join(nn.ModuleList):
    def forward(self, inputs):
        return torch.cat([part(x).reshape(len(x), -1) for part, x in zip(self, inputs.values(), strict=True)], dim=1)


class Joined(NetworkClassifier):
    consumes = "inputs"

    def build(self, shape, classes):
        return nn.Sequential(Join(nn.Identity() for _ in shape), nn.Linear(sum(map(np.prod, shape.values())), classes))


class Lazy(NetworkClassifier):
    consumes = "inputs"
    channels_last = True
    bfloat16 = True

    def build(self, shape, classes):
        assert list(shape.values()) == [(2, 6, 6), (1, 4, 4, 4), (5,), ()]
        image = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d())
        parts = Join([image, nn.Conv3d(1, 2, 1), nn.LazyLinear(3), nn.Identity()])
        return nn.Sequential(parts, nn.LazyLinear(7), nn.Tanh(), nn.LazyLinear(classes))


def plain(*layers, **parameters):
    class Plain(NetworkClassifier):
        def build(self, shape, classes):
            return nn.Sequential(*(layer() for layer in layers))

    return Plain(**parameters)


def test_two_inputs_train_as_the_array_that_joins_them():
    X, options = np.random.default_rng(0).normal(size=(18, 10)), {"epochs": 4, "batch_size": 5, "learning_rate": 0.1}
    parts = {"b": X[:, :4].reshape(18, 2, 2), "a": X[:, 4:]}
    expected = plain(lambda: nn.Linear(10, 3), **options).fit(X, Y).predict_scores(X)
    assert_array_equal(Joined(**options).fit(parts, Y).predict_scores(parts), expected)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_inputs_of_any_name_shape_and_type_are_learnt_and_saved(precision):
    X, context = mixed_inputs(), Context(precision=precision)
    model = Lazy(epochs=40, learning_rate=0.02).fit(X, Y, context=context)
    assert_array_equal(model.predict(X), Y)
    assert ("trained in bfloat16" in context.records.notes) == (precision == "bfloat16")
    np.savez(file := io.BytesIO(), **model.state())
    file.seek(0)
    (loaded := Lazy()).load_state(dict(np.load(file, allow_pickle=False)))
    assert_array_equal(loaded.predict_scores(dict(reversed(X.items()))), model.predict_scores(X))
    assert_array_equal(loaded.embed(X), model.embed(X))
    for network in (model.network, loaded.network):
        assert network[0][0][0].weight.is_contiguous(memory_format=torch.channels_last)


def test_a_pause_equals_a_fit_and_pictures_change_nothing():
    X, model, context = mixed_inputs(), Lazy(pca_epochs=(1,)), Context(illustrated=True, classes="abc")
    for epochs in model.fit_staged(X, Y, [2, 3], context=context):
        model.predict(X, context)
        assert_array_equal(model.predict_scores(X), Lazy(epochs=epochs).fit(X, Y).predict_scores(X))
    assert set(context.records.figures) == {"pca", "feature-maps"}


def test_the_seed_reaches_lazy_layers():
    first, second = (Lazy(epochs=1).fit(mixed_inputs(), Y, context=Context(seed)).network[1].weight for seed in (0, 1))
    assert (first - second).abs().max() > 0.01


def test_a_time_estimate_trains_on_three_batches_of_every_input():
    seen = []

    class Watched(Lazy):
        def loss(self, network, X, y):
            seen.append({(len(x), x.dtype) for x in X.values()})
            return super().loss(network, X, y)

    Watched(batch_size=4).estimate_seconds(mixed_inputs(), Y, Context())
    assert seen == [{(4, torch.float32)}] * 6


def test_wrong_inputs_are_refused_by_name():
    X = {"a": np.eye(18), "b": np.eye(18)}
    with pytest.raises(InputError, match=r"trained on the inputs \['a', 'b'\], and it is given \['a'\]"):
        Joined(epochs=1).fit(X, Y).predict({"a": X["a"]})
    with pytest.raises(ValueError, match="'a': 18, 'b': 19"):
        Joined(epochs=1).fit(X | {"b": np.eye(19)}, Y)


def test_the_embedding_is_the_input_of_the_linear_layer_that_is_called_last():
    class Backwards(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.hidden, self.spare = nn.Linear(7, 3), nn.Linear(4, 7), nn.Linear(2, 2)

        def forward(self, x):
            return self.head(self.hidden(x).tanh())

    X = np.random.default_rng(0).normal(size=(18, 4))
    model = plain(Backwards, epochs=2, batch_size=5).fit(X, Y)
    state, before = model.state(), model.outputs(X)
    expected = np.tanh(X @ state["network.0.hidden.weight"].T + state["network.0.hidden.bias"])
    assert_allclose(model.embed(X), expected, atol=1e-6)
    assert_array_equal(model.outputs(X), before)


def test_without_a_linear_layer_the_embedding_is_the_output():
    X = np.random.default_rng(0).normal(size=(18, 2, 4))
    model = plain(lambda: nn.Conv1d(2, 3, 4), nn.Flatten, epochs=1).fit(X, Y)
    assert_array_equal(model.embed(X), model.outputs(X))


def test_the_example_is_short_and_recognises_people_that_it_has_not_seen():
    def made(kind, table, **options):
        table = {"use": table} if isinstance(table, str) else dict(table)
        return create(kind, table.pop("use"), **table, **options)

    plugin, plan = EXAMPLES / "three_inputs.py", tomllib.loads((EXAMPLES / "three_inputs.toml").read_text())
    assert len(plugin.read_text().splitlines()) < 30
    pipeline, samples = (
        plan["pipelines"]["three-inputs"],
        list(made("dataset", plan["datasets"]["synthetic"]).samples()),
    )
    clips = [sample.load().replace(apex=sample.apex) for sample in samples]
    estimate = made("flow", pipeline["inputs"]["motion"]["flow"]).estimate
    flows = [Flow(estimate(clip.grey().frames[0], clip.grey().frames[clip.apex])) for clip in clips]
    X = {
        name: np.array(list(map(made("features", stages["features"]).extract, flows if "flow" in stages else clips)))
        for name, stages in pipeline["inputs"].items()
    }
    y, subjects = np.array([[sample.label, sample.subject] for sample in samples]).T
    guesses = np.empty_like(y)
    for test in (subjects == subject for subject in np.unique(subjects)):
        model = made("classifier", pipeline["classifier"], plugins=[plugin])
        model.fit({name: rows[~test] for name, rows in X.items()}, y[~test])
        guesses[test] = model.predict({name: rows[test] for name, rows in X.items()})
    assert {name: rows.shape[1:] for name, rows in X.items()} == model.check_shape
    assert f1_score(y, guesses, average="macro") > 0.7


def test_lazy_layers_start_from_the_seed_with_one_input_too():
    class Plain(NetworkClassifier):
        def build(self, shape, classes):
            return nn.LazyLinear(classes)

    rows, y = np.eye(4), np.arange(4) % 2
    first, again, other = (
        Plain(epochs=1, learning_rate=1e-9).fit(rows, y, context=Context(seed)).outputs(rows) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other, atol=1e-3)
