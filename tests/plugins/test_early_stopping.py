import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss
from torch import nn

from merbench import Context, InputError, NetworkClassifier
from merbench.nn import training
from merbench.nn.validation import held_out

from helpers import TINY, blobs, experiment, feature_table, write_plugin

NET = """
from torch import nn
class Net(NetworkClassifier):
    epochs, learning_rate = 30, 0.2
    def build(self, shape, classes): return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), classes))
"""
STOPPING = {"use": "net", "validation": {"subjects": 2, "patience": 3}}
SCORES = ["prediction", "chosen", "score_a", "score_b", "score_c"]


@pytest.fixture
def plugins(tmp_path):
    return [write_plugin(tmp_path / "net.py", NET, classifiers={"net": "Net"})]


class Overfitting(NetworkClassifier):
    def build(self, shape, classes):
        self.trained_on = set()
        return nn.Sequential(nn.Linear(shape[0], 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, classes))

    def training_step(self, network, batch):
        self.trained_on |= set(batch.subjects.tolist())
        return super().training_step(network, batch)


def test_the_network_is_that_of_the_lowest_loss_on_subjects_that_it_never_trained_on():
    X, labels, people = blobs(subjects=7, features=10)
    y, subjects = (np.unique(own, return_inverse=True)[1] for own in (labels, people))
    model = Overfitting(epochs=200, learning_rate=0.005, validation={"subjects": 3, "patience": 4})
    model.fit(X, y, context=(context := Context(subjects=subjects)))
    out = ~np.isin(subjects, list(model.trained_on))
    curve = [value for name, value, _ in context.records.metrics if name == "validation_loss"]
    best = int(np.argmin(curve)) + 1
    assert len(model.trained_on) == 4
    assert 1 < best == len(curve) - 4 < 100
    assert context.records.choices == {"epoch": str(best)}
    assert log_loss(y[out], model.predict_scores(X[out])) == pytest.approx(min(curve), rel=1e-5)
    # It is the very network that the other subjects alone give at that epoch.
    alone = Overfitting(epochs=best, learning_rate=0.005).fit(X[~out], y[~out])
    assert_array_equal(alone.predict_scores(X), model.predict_scores(X))


@given(st.lists(st.tuples(st.integers(-1, 5), st.integers(0, 2), st.booleans()), min_size=8), st.integers(1, 3))
def test_the_sides_share_no_subject_and_every_class_stays_in_the_training(rows, number):
    subjects, y, originals = map(np.array, zip(*rows, strict=True))
    try:
        trained, validated = held_out(y, number, Context(subjects=subjects, originals=originals))
    except InputError:
        assume(False)
    assert len(set(subjects[validated]) - {-1}) == number == len(set(subjects[validated]))
    assert set(trained) == {i for i, subject in enumerate(subjects) if subject not in subjects[validated]}
    assert originals[validated].all()
    assert set(y[trained]) == set(y)


def test_a_test_subjects_labels_move_none_of_their_predictions(run, tmp_path, plugins):
    X, y, subjects = blobs(subjects=6)
    swapped = np.where(subjects == "s2", np.roll(y, 1), y)
    before, after = (
        run(
            experiment(feature_table(tmp_path / f"{i}.npz", X, own, subjects), p={"classifier": STOPPING}),
            plugins=plugins,
        )
        for i, own in enumerate((y, swapped))
    )
    own, others = (before.predictions["subject"] == "s2"), (before.predictions["subject"] != "s2")
    assert before.predictions.loc[own, SCORES].equals(after.predictions.loc[own, SCORES])
    assert not before.predictions.loc[others, SCORES].equals(after.predictions.loc[others, SCORES])
    assert before.predictions["chosen"].str.fullmatch(r"net\.epoch=\d+").all()
    assert before.predictions["chosen"].nunique() > 1
    assert "net.validation_loss" in set(before.curves["name"])


def test_extra_data_and_augmented_rows_are_never_validated_on(run, plugins, monkeypatch):
    sizes, stopping = [], NetworkClassifier._stopping
    monkeypatch.setattr(
        NetworkClassifier, "_stopping", lambda self, X, labels: sizes.append(labels) or stopping(self, X, labels)
    )
    trained, start = [], training.Trainer.__init__
    monkeypatch.setattr(training.Trainer, "__init__", lambda *a, **k: trained.append(k["labels"]) or start(*a, **k))
    pipeline = {
        "flow": "lucas-kanade", "features": {"use": "flow-image", "size": 6}, "augmenter": "shift",
        "classifier": STOPPING | {"epochs": 1, "mirror": True},
    }  # fmt: skip
    plan = experiment(TINY, p=pipeline)
    plan["datasets"]["more"] = TINY | {"seed": 5, "subjects": 8, "clips": 3, "role": "train"}
    run(plan, plugins=plugins)
    assert len(sizes) == 4
    for validated, rest in zip(sizes, trained, strict=True):
        assert len(validated.y) == 2 * 6
        assert set(validated.domains) == {0}
        assert not set(validated.subjects) & set(rest.subjects)
        assert len(rest.y) == (6 + 8 * 3) * 2 * 2


@pytest.mark.parametrize(
    ("pipeline", "subjects", "message"),
    [
        ({}, 3, r'holds out 2 subjects, and fold "\S+" trains on 2 known subjects. Hold out at most 1'),
        ({"tune": {"classifier.epochs": [1, 2]}}, 4, r'fold "\S+ \(inner 0\)" trains on 2 known subjects'),
    ],
)
def test_too_many_validation_subjects_are_refused_before_the_run(run, tmp_path, plugins, pipeline, subjects, message):
    data = feature_table(tmp_path / "t.npz", subjects=subjects)
    with pytest.raises(InputError, match=message):
        run(experiment(data, p={"classifier": STOPPING} | pipeline), plugins=plugins)


def test_without_subjects_or_with_a_class_for_each_it_says_why():
    X, y = np.eye(6, dtype=np.float32), np.arange(6) // 2
    with pytest.raises(InputError, match="needs the subject of each training row"):
        Overfitting(validation={"subjects": 1}).fit(X, y)
    with pytest.raises(InputError, match="every choice would leave a class without a training row"):
        Overfitting(validation={"subjects": 1}).fit(X, y, context=Context(subjects=y))


def test_one_key_of_the_table_can_be_swept(run, tmp_path, plugins):
    pipeline = {"classifier": STOPPING, "sweep": {"classifier.validation.patience": [1, 9]}}
    results = run(experiment(feature_table(tmp_path / "t.npz", subjects=4), p=pipeline), plugins=plugins)
    stages = [own["stages"]["classifier"]["validation"] for own in results.run["experiment"]["pipelines"]]
    assert stages == [{"subjects": 2, "patience": 1}, {"subjects": 2, "patience": 9}]


def test_rare_action_units_dont_stop_it_and_fields_of_unknown_origin_are_noted():
    subjects = np.array([0, 1, 2, -1])
    context = Context(subjects=subjects, domains=np.minimum(subjects, 0), originals=subjects >= 0)
    trained, validated = held_out(np.eye(4, dtype=int), 1, context)
    assert (len(trained), len(validated)) == (3, 1)
    assert "may come from the validation subjects" in context.records.notes[0]
