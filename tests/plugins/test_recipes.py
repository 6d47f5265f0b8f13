import copy
import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn, optim
from torch.optim import lr_scheduler

from merbench import Batch, Context, InputError, NetworkClassifier, create
from merbench.nn import batches, training
from merbench.nn.recipe import Recipe

from helpers import experiment, feature_table, write_plugin

X = np.random.default_rng(0).normal(size=(12, 2, 4, 4)).astype(np.float32)
Y = np.arange(12) % 3


class Linear(NetworkClassifier):
    def build(self, shape, classes):
        network = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))
        self.start = copy.deepcopy(network)
        return network


def curve(context, name):
    return [value for own, value, _ in context.records.metrics if own == name]


@pytest.mark.parametrize(
    ("options", "optimiser", "schedule"),
    [
        ({"optimiser": "adamw"}, optim.AdamW, None),
        ({"optimiser": "sgd", "momentum": 0.8}, lambda *a, **k: optim.SGD(*a, momentum=0.8, **k), None),
        ({"schedule": "cosine"}, optim.Adam, lambda own: lr_scheduler.CosineAnnealingLR(own, 10)),
        ({"schedule": "step", "step_epochs": 3}, optim.Adam, lambda own: lr_scheduler.StepLR(own, 3)),
        ({"label_smoothing": 0.2}, optim.Adam, None),
    ],
)
def test_a_recipe_ends_in_the_weights_of_a_plain_loop(options, optimiser, schedule):
    model = Linear(epochs=10, learning_rate=0.05, weight_decay=0.3, **options).fit(X, Y)
    plain = optimiser(model.start.parameters(), 0.05, weight_decay=0.3)
    schedule = schedule and schedule(plain)
    for _ in range(10):
        plain.zero_grad()
        loss = nn.CrossEntropyLoss(label_smoothing=options.get("label_smoothing", 0))
        loss(model.start(torch.tensor(X)), torch.tensor(Y)).backward()
        plain.step()
        if schedule:
            schedule.step()
    assert_allclose(model.network[1].weight.detach(), model.start[1].weight.detach(), atol=2e-5)


def rates(make_schedule, steps):
    optimiser, found = optim.SGD([torch.zeros(1, requires_grad=True)], 0.5), []
    schedule = make_schedule(optimiser)
    for _ in range(steps):
        found.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        schedule.step()
    return found


@given(st.integers(5, 12), st.integers(2, 6), st.integers(0, 4))
def test_the_schedules_are_pytorchs(epochs, per_epoch, warmup):
    steps, rise = epochs * per_epoch, warmup * per_epoch

    def ours(schedule):
        recipe = Recipe(epochs=epochs, schedule=schedule, warmup_epochs=warmup)
        return rates(lambda own: recipe.make_schedule(own, per_epoch), steps)

    share = warmup / epochs or 0.3
    assert_allclose(ours("one-cycle"), rates(lambda o: lr_scheduler.OneCycleLR(o, 0.5, steps, pct_start=share), steps))
    falling = rates(lambda own: lr_scheduler.CosineAnnealingLR(own, steps - rise), steps - rise)
    assert_allclose(ours("cosine"), [*(0.5 * np.arange(1, rise + 1) / max(rise, 1)), *falling])


def test_the_schedule_is_stepped_after_every_batch():
    Linear(epochs=4, batch_size=4, learning_rate=1.0, warmup_epochs=2).fit(X, Y, context=(context := Context()))
    assert curve(context, "learning_rate") == pytest.approx([1 / 6, 4 / 6, 1, 1])


@pytest.mark.parametrize("gamma", [0.5, 2])
def test_the_focal_loss_has_its_closed_form_and_a_finite_slope(gamma):
    p = np.array([[0.7, 0.2, 0.1], [0.05, 0.05, 0.9], [1, 1e-30, 1e-30]])
    logits, y = torch.tensor(np.log(p), requires_grad=True), torch.tensor([0, 1, 0])
    (losses := Recipe(focal=gamma).criterion(logits, y)).sum().backward()
    assert_allclose(losses.detach(), [-(0.3**gamma) * np.log(0.7), -(0.95**gamma) * np.log(0.05), 0], atol=1e-6)
    assert logits.grad.isfinite().all()
    almost_plain = Recipe(focal=1e-9, label_smoothing=0.1).criterion(logits, y)
    assert torch.allclose(almost_plain, Recipe(label_smoothing=0.1).criterion(logits, y))


def batch_of(rows):
    codes = torch.arange(len(next(iter(rows.values()))))
    return Batch(rows, codes, codes, codes, codes.float(), 0)


def test_jitter_moves_a_row_alike_in_all_inputs_and_leaves_points_alone():
    small, large, points = torch.zeros(200, 2, 10, 10), torch.zeros(200, 1, 3, 40, 20), torch.rand(200, 68, 2)
    small[..., 5, 5] = large[..., 20, 10] = 1
    torch.manual_seed(0)
    moved = batches.jittered(batch_of({"small": small, "large": large, "points": points}), 0.2).X
    a, b = moved["small"][:, 1].nonzero()[:, 1:] - 5, moved["large"][:, 0, 2].nonzero()[:, 1:] - torch.tensor([20, 10])
    assert a.unique().tolist() == [-2, -1, 0, 1, 2]
    assert len(a.unique(dim=0)) > 20
    assert (a / 10 - b / torch.tensor([40, 20])).abs().max() <= 0.076
    assert torch.equal(moved["points"], points)


def test_mixup_blends_rows_and_losses_in_the_same_shares():
    seen = []

    class Spy(Linear):
        def loss(self, network, X, y):
            seen.append(X)
            return super().loss(network, X, y)

    # Row i is the i-th unit vector, so a blended row is also the soft label that mixup means.
    model = Spy(epochs=1, mixup=5.0).fit(np.eye(12, dtype=np.float32), np.arange(12), context=(context := Context()))
    assert (seen[0] > 0).sum(dim=1).float().mean() > 1.5
    assert_allclose(seen[0].sum(dim=1), 1, rtol=1e-6)
    expected = nn.functional.cross_entropy(model.start(seen[0]), seen[0])
    assert curve(context, "loss") == pytest.approx([expected.item()], rel=1e-5)


@pytest.mark.parametrize(
    ("options", "trained"),
    [
        ({"schedule": "step", "step_epochs": 2, "warmup_epochs": 1, "mixup": 0.4}, 5),
        ({"validation": {"subjects": 1}}, 5),
        ({"schedule": "cosine"}, 7),
        ({"schedule": "one-cycle"}, 7),
        ({"use": "hooked"}, 7),
    ],
)
def test_values_of_epochs_share_a_training_only_where_that_changes_nothing(
    run, tmp_path, monkeypatch, options, trained
):
    body = """
    from torch import nn
    class Net(NetworkClassifier):
        learning_rate = 0.3
        def build(self, shape, classes): return nn.Linear(shape[0], classes)
    class Hooked(Net):
        def training_step(self, network, batch): return self.loss(network, batch.X, batch.y) * (1 - batch.progress)
    """
    plugins = [write_plugin(tmp_path / "p.py", body, classifiers={"net": "Net", "hooked": "Hooked"})]
    data, epochs, epoch = feature_table(tmp_path / "t.npz", subjects=3), [], training.Trainer.epoch
    monkeypatch.setattr(training.Trainer, "epoch", lambda self: epochs.append(1) or epoch(self))

    def scores(values, out):
        pipeline = {"classifier": {"use": "net"} | options, "sweep": {"classifier.epochs": values}}
        table = run(experiment(data, p=pipeline), tmp_path / out, plugins=plugins).predictions
        return table.set_index("variant")[["score_a", "score_b", "chosen"]]

    together = scores([2, 5], "together")
    assert len(epochs) == 3 * trained
    for value in (2, 5):
        assert together.loc[f"classifier.epochs={value}"].equals(scores([value], f"alone {value}"))


@dataclass(kw_only=True)
class Adversarial(NetworkClassifier):
    strength: float = 1.0

    def build(self, shape, classes):
        network = nn.Sequential(nn.Linear(2, 1, bias=False), nn.Linear(1, classes))
        network[1].who = nn.Linear(1, self.subject_count)
        return network

    def training_step(self, network, batch):
        features = network[0](batch.X)
        reversed_ = (1 + self.strength) * features.detach() - self.strength * features
        who = nn.functional.cross_entropy(network[1].who(reversed_), batch.subjects, reduction="none")
        return {"class": self.criterion(network[1](features), batch.y), "subject": who}


def test_an_adversarial_head_needs_only_public_names_and_hides_the_subject():
    rng, subjects = np.random.default_rng(0), np.arange(400) % 2
    y = np.where(rng.random(400) < 0.8, subjects, 1 - subjects)
    rows = np.column_stack([y + rng.normal(size=400), 2 * subjects - 1]).astype(np.float32)

    def reliance_on_the_subject(strength):
        model = Adversarial(strength=strength, epochs=60, learning_rate=0.02, batch_size=100)
        model.fit(rows, y, context=(context := Context(subjects=subjects)))
        assert_allclose(np.add(curve(context, "class_loss"), curve(context, "subject_loss")), curve(context, "loss"))
        (loaded := Adversarial()).load_state(model.state())
        assert_array_equal(loaded.predict_scores(rows), model.predict_scores(rows))
        return abs(np.corrcoef(model.embed(rows)[:, 0], subjects)[0, 1])

    assert reliance_on_the_subject(0) > 0.7
    assert reliance_on_the_subject(3) < 0.3


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_own_optimiser_and_schedule_reach_the_networks_real_parameters(precision):
    class HeadOnly(NetworkClassifier):
        bfloat16 = True

        def build(self, shape, classes):
            network = nn.Sequential(nn.Flatten(), nn.Linear(32, 400), nn.Linear(400, 400), nn.Linear(400, classes))
            self.start = copy.deepcopy(network)
            return network

        def make_optimiser(self, network):
            return optim.RMSprop(network[2].parameters(), 1e-3)

        def make_schedule(self, optimiser, steps_per_epoch):
            return lr_scheduler.ExponentialLR(optimiser, 0.5 ** (1 / steps_per_epoch))

    model = HeadOnly(epochs=3, batch_size=6).fit(X, Y, context=(context := Context(0, "cpu", precision)))
    assert [torch.equal(model.network[i].weight, model.start[i].weight) for i in (1, 2, 3)] == [True, False, True]
    assert curve(context, "learning_rate") == pytest.approx([1e-3, 5e-4, 2.5e-4])


def test_an_optimiser_may_compute_the_gradient_several_times():
    class QuasiNewton(Linear):
        def make_optimiser(self, network):
            return optim.LBFGS(network.parameters())

    assert QuasiNewton(epochs=1).fit(X, Y).predict_scores(X)[np.arange(12), Y].min() > 0.99


def test_a_setting_that_an_own_loss_would_ignore_is_refused():
    class Own(Linear):
        def loss(self, network, X, y):
            return nn.functional.cross_entropy(network(X), y, label_smoothing=0.1)

    @dataclass(kw_only=True)
    class Declares(Own):
        label_smoothing: float = 0.1

    with pytest.raises(InputError, match="focal would have no effect"):
        Own(focal=2.0).fit(X, Y)
    with pytest.raises(InputError, match="optimiser would have no effect"):
        type("Own", (Linear,), {"make_optimiser": lambda _, net: optim.RMSprop(net.parameters())})(optimiser="sgd").fit(
            X, Y
        )
    with pytest.raises(InputError, match="schedule would have no effect"):
        type("Own", (Linear,), {"make_schedule": lambda *_: None})(schedule="cosine").fit(X, Y)
    assert_array_equal(Declares(epochs=2).fit(X, Y).predict_scores(X), Own(epochs=2).fit(X, Y).predict_scores(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimiser": "adamm"}, "optimiser = \"adamm\": it should be 'adam', 'adamw' or 'sgd'"),
        ({"optimizer": "sgd"}, 'Did you mean "optimiser"'),
        ({"schedule": "cos"}, "'cosine'"),
        ({"jitter": 2}, "less than or equal to 0.5"),
        ({"validation": {"subject": 3}}, 'it takes no "subject"'),
        ({"validation": 0.2}, "it should be a table such as { subjects = 3"),
        ({"validation": {"patience": 3}}, 'it needs "subjects"'),
        ({"validation": {"subjects": 0}}, "subjects should be greater than 0"),
    ],
)
def test_a_wrong_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        create("classifier", "ststnet", **options)


@pytest.mark.parametrize(("rows", "jitter"), [(X, 0.1), (X.reshape(12, -1), 0.5)])
def test_a_jitter_that_would_move_nothing_is_refused(rows, jitter):
    with pytest.raises(InputError, match="would move nothing"):
        Linear(jitter=jitter).fit(rows, Y)


def test_a_mean_among_named_losses_cant_hide_the_rows_weights():
    class Averaging(Linear):
        def training_step(self, network, batch):
            return {"class": self.loss(network, batch.X, batch.y).mean()}

    with pytest.raises(InputError, match="one value for each"):
        Averaging(class_weight="balanced").fit(X[:10], Y[:10])


@dataclass(kw_only=True)
class OwnMixup(Linear):
    mixup: float = 0.2

    def loss(self, network, X, y):
        return super().loss(network, X.lerp(X.flip(0), self.mixup), y)


class OwnMirror(Linear):
    def mirror(self, X):
        return X.flip(-1)


class OwnStep(Linear):
    def training_step(self, network, X, y):
        return self.loss(network, X, y)


@pytest.mark.parametrize(("network", "name"), [(OwnMixup, "mixup"), (OwnMirror, "mirror"), (OwnStep, "training_step")])
def test_a_subclass_that_uses_a_name_of_the_recipes_for_itself_is_told(network, name):
    with pytest.raises(InputError, match=f"has a `{name}` of its own"):
        network().fit(X, Y)
