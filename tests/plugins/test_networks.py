import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import merbench
from merbench import Context, InputError, create, pictures
from merbench.core.results import tracking
from merbench.nn import training
from merbench.nn.hardware import Hardware, outputs
from merbench.nn.recipe import Recipe
from merbench.plugins.augmenter import gan_layers
from merbench.plugins.classifier import shallow_layers

from helpers import TINY, experiment, write_plugin

MIRROR = tracking.mirror
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")),
]
NETWORK = {
    "flow": "lucas-kanade",
    "features": {"use": "flow-image", "size": 12},
    "classifier": {"use": "ststnet", "learning_rate": 0.01},
}


def stacks(rows=12, planes=2, side=28):
    return np.random.default_rng(0).random((rows, planes, side, side), np.float32), np.arange(rows) % 3


@pytest.mark.parametrize(
    ("name", "planes", "options", "count"),
    [
        ("off-apexnet", 2, {}, 2_664_475),
        ("off-apexnet", 1, {}, 1_859_087),
        ("off-apexnet", 3, {"fusion": "product"}, 1_864_231),
        ("ststnet", 3, {}, 1_683),
        ("dual-inception", 2, {}, 6_449_867),
    ],
)
def test_the_parameter_counts_are_the_published_ones_and_every_layer_learns(name, planes, options, count):
    network = create("classifier", name, **options).build((planes, 28, 28), 3)
    assert sum(parameter.numel() for parameter in network.parameters()) == count
    network(torch.tensor(stacks(planes=planes)[0])).square().sum().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("fusion", "precision"), [("concat", "float32"), ("product", "float32"), ("concat", "bfloat16")]
)
def test_twelve_samples_are_fitted_perfectly_and_repeatably(device, fusion, precision):
    X, y = stacks(planes=3, side=12)
    first, second = (
        create("classifier", "off-apexnet", fusion=fusion, epochs=60, learning_rate=5e-4).fit(
            X, y, context=Context(0, device, precision)
        )
        for _ in range(2)
    )
    assert_array_equal(first.predict(X), y)
    assert_array_equal(first.predict_scores(X), second.predict_scores(X))
    assert next(first.network.parameters()).device.type == device


def test_the_trainer_takes_the_steps_of_a_plain_loop():
    X, y = stacks(rows=9, side=4)
    networks = [nn.Sequential(nn.Flatten(), nn.Linear(32, 3)) for _ in range(2)]
    networks[1].load_state_dict(networks[0].state_dict())
    weights = np.array([1.0, 2, 5])
    recipe = Recipe(batch_size=9, learning_rate=0.01, weight_decay=0.1)
    trainer = training.Trainer(networks[0], X, training.Labels(y, y, y, weights[y]), Hardware(), recipe)
    optimiser = torch.optim.Adam(networks[1].parameters(), 0.01, weight_decay=0.1)
    for _ in range(5):
        optimiser.zero_grad()
        loss = nn.CrossEntropyLoss(torch.tensor(weights).float())(networks[1](torch.tensor(X)), torch.tensor(y))
        loss.backward()
        optimiser.step()
        assert trainer.epoch() == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_quick_dropout_drops_half_independently(layout):
    torch.manual_seed(0)
    dropped = shallow_layers.HalfDropout()(torch.ones(50, 7, 13, 11).contiguous(memory_format=layout))
    assert dropped.unique().tolist() == [0, 2]
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert abs(np.corrcoef(dropped[:, 0].flatten(), dropped[:, 1].flatten())[0, 1]) < 0.05


def test_a_sweep_over_epochs_trains_once_and_equals_separate_runs(run, monkeypatch):
    epochs, epoch = [], training.Trainer.epoch
    monkeypatch.setattr(training.Trainer, "epoch", lambda self: epochs.append(1) or epoch(self))
    grid = {"classifier.epochs": [6, 1, 3]}
    results = run(
        experiment(TINY, p=NETWORK | {"sweep": grid}, leak=NETWORK | {"tune": grid, "select": "oracle-per-fold"})
    )
    assert len(epochs) == 4 * 6
    alone = run(experiment(TINY, p=NETWORK | {"sweep": {"classifier.epochs": [3]}})).predictions
    assert (
        results.predictions.query("variant == 'classifier.epochs=3'")["prediction"].tolist()
        == alone["prediction"].tolist()
    )
    board = results.leaderboard.set_index("variant")
    assert board.loc["default", "uf1_last"] == board.loc["classifier.epochs=6", "uf1"]
    assert board.loc["default", "accuracy"] == board["accuracy"].max()


def test_workers_change_no_prediction_and_mlflow_gets_the_curve_and_the_pictures(run, out):
    plan = experiment(TINY, p=NETWORK | {"classifier": NETWORK["classifier"] | {"epochs": 4, "pca_epochs": [2]}})
    assert run(plan).predictions.equals(run(plan, out, jobs=2).predictions)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracking, "mirror", MIRROR)
        merbench.run(plan, out, jobs=1, device="cpu")
    client = tracking.connect(out)
    (logged,) = client.search_runs([client.get_experiment_by_name("test").experiment_id])
    assert [point.step for point in client.get_metric_history(logged.info.run_id, "curve/ststnet.loss")] == [1, 2, 3, 4]
    names = {"flows", "components", "ststnet.pca", "ststnet.feature-maps"}
    assert {item.path.split("/")[1] for item in client.list_artifacts(logged.info.run_id, "figures")} == names
    assert {path.name for path in out.glob("test/figures/*/*")} == names


@pytest.mark.parametrize("device", DEVICES)
def test_float32_is_computed_in_float32(device):
    X, layer = stacks(planes=64)[0], nn.Conv2d(64, 64, 3)
    exact = copy.deepcopy(layer).double()(torch.tensor(X).double()).detach().numpy()
    with (hardware := Hardware(device)).session():
        # TF32, which cuDNN prefers, is off by some 1e-4 here.
        assert np.abs(outputs(hardware.place(layer), X, hardware) - exact).max() < 2e-5


def test_a_missing_device_fails_only_the_networks_row(run):
    svm = NETWORK | {"classifier": "svm"}
    results = run(experiment(TINY, net=NETWORK, svm=svm), device="cuda:97", failing=True)
    assert results.leaderboard["pipeline"].tolist() == ["svm"]
    assert "there is no cuda:97 device" in results.failures[0]["error"]


FAILING = """
import torch
class Failing(NetworkClassifier):
    def build(self, shape, classes):
        self.steps = 0
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(classes))
    def loss(self, network, X, y):
        self.steps += 1
        if self.steps > 2 and self.batch_size == 99:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().loss(network, X, y) * (float("nan") if self.steps > 2 else 1)
"""


@pytest.mark.parametrize(
    ("batch_size", "message"), [(64, "turned NaN or infinite in epoch 3"), (99, "ran out of memory. Lower batch_size")]
)
def test_a_late_failure_keeps_the_earlier_checkpoints(run, tmp_path, batch_size, message):
    plugin = write_plugin(tmp_path / "p.py", FAILING, classifiers={"failing": "Failing"})
    pipeline = NETWORK | {
        "classifier": {"use": "failing", "batch_size": batch_size},
        "sweep": {"classifier.epochs": [2, 5]},
    }
    results = run(experiment(TINY, p=pipeline), plugins=[plugin], failing=True)
    assert results.leaderboard["variant"].tolist() == ["classifier.epochs=2"]
    assert message in results.failures[0]["error"]


def test_a_last_batch_of_one_and_a_class_of_one_train():
    class Normed(merbench.NetworkClassifier):
        def build(self, shape, classes):
            return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(32), nn.Linear(32, classes))

    X, y, context = stacks(rows=9, side=4)[0], np.array([0] * 4 + [1] * 4 + [2]), Context(classes="abc")
    assert Normed(epochs=2, batch_size=4).fit(X, y, context=context).predict(X).shape == (9,)
    assert context.records.notes == ['the class "c" has one training sample']


@pytest.mark.parametrize("suffix", [".pt", ".npz", ".safetensors"])
def test_initial_weights_are_taken_where_they_fit(tmp_path, suffix):
    from safetensors.torch import save_file

    state, path = create("classifier", "ststnet").build((2, 28, 28), 5).state_dict(), tmp_path / f"w{suffix}"
    {".pt": torch.save, ".safetensors": save_file, ".npz": lambda s, p: np.savez(p, **s)}[suffix](state, path)
    context = Context()
    model = create("classifier", "ststnet", epochs=1, learning_rate=1e-9, weights=path).fit(*stacks(), context=context)
    assert_allclose(model.network.conv.weight.detach(), state["conv.weight"], atol=1e-6)
    assert "output.weight, output.bias" in context.records.notes[0]
    with pytest.raises(InputError, match="nothing in"):
        create("classifier", "sssnet", epochs=1, weights=path).fit(*stacks())


def test_the_pca_view_is_uncorrelated_with_the_larger_variance_first():
    for shape in ((30, 5), (6, 40)):
        X = np.random.default_rng(0).normal(size=shape)
        mean, axes = pictures.principal_axes(X)
        assert_allclose(np.cov(((X - mean) @ axes).T), np.diag(np.linalg.eigvalsh(np.cov(X.T))[:-3:-1]), atol=1e-9)


def fields(counts=(6, 3, 2), size=(20, 16)):
    y = np.repeat([0, 1, 2], counts)
    return np.random.default_rng(0).normal(size=(len(y), *size, 2)).astype(np.float32), y


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "joint"), [("gan", True), ("acgan", False), ("sagan", True)])
def test_fakes_balance_the_classes_within_the_real_range(device, name, joint):
    X, y = fields()
    augmenter = create("augmenter", name, steps=2, batch_size=4, joint=joint, extra=1)
    fakes, labels = augmenter.augment(X, y, np.random.default_rng(0), Context(0, device))
    assert np.bincount(np.r_[y, labels]).tolist() == [7, 7, 7]
    assert fakes.shape[1:] == X.shape[1:]
    assert 0 < np.abs(fakes).max() <= np.abs(X).max()
    assert not np.array_equal(fakes, augmenter.augment(X, y, np.random.default_rng(1), Context(0, device))[0])


def test_acgan_learns_which_way_each_class_moves():
    X, y = fields((8, 8, 8), (28, 28))
    directions = np.array([[3, 0], [-3, 0], [0, 3]], np.float32)
    X = 0.3 * X + directions[y][:, None, None]
    fakes, labels = create("augmenter", "acgan", steps=200, batch_size=8, extra=10).augment(
        X, y, np.random.default_rng(0)
    )
    assert ((fakes.mean(axis=(1, 2)) @ directions.T).argmax(axis=1) == labels).mean() > 0.8


def test_a_class_of_one_is_refused_by_a_gan():
    with pytest.raises(InputError, match='class "2" has one training sample'):
        create("augmenter", "acgan").augment(*fields((4, 3, 1)), np.random.default_rng(0))


def test_fresh_attention_is_the_identity_and_spectral_norms_are_one():
    x, discriminator = torch.randn(2, 32, 16, 16), gan_layers.SADiscriminator(2, 3, 16)
    assert torch.equal(gan_layers.SelfAttention(32)(x), x)
    for _ in range(30):
        discriminator(torch.randn(2, 2, 32, 32), torch.tensor([0, 1]))
    norms = [
        torch.linalg.matrix_norm(m.weight.flatten(1), 2).item()
        for m in discriminator.modules()
        if isinstance(m, nn.Conv2d | nn.Linear)
    ]
    assert norms == pytest.approx([1] * 8, abs=0.05)


def test_all_block_counts_share_one_gan_a_fold(run, monkeypatch):
    from merbench.plugins.augmenter.gan_training import Game

    games, play = [], Game.play
    monkeypatch.setattr(Game, "play", lambda self, steps: games.append(1) or play(self, steps))
    pipeline = {
        "flow": "lucas-kanade", "postflow": "resize-flow", "augmenter": {"use": "acgan", "steps": 1, "batch_size": 4},
        "features": "bi-woof", "classifier": "svm", "sweep": {"features.blocks": list(range(6, 26))},
    }  # fmt: skip
    assert len(run(experiment(TINY, p=pipeline)).leaderboard) == 20
    assert len(games) == 4
