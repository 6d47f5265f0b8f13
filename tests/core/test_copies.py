"""The same content is never on both sides, and weights never bring a test subject along."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import merbench
from merbench import InputError, Sample
from merbench.core.experiment.copies import _among_rows

from helpers import BI_WOOF, blobs, experiment, feature_table, texture, write_image, write_plugin


def manifest(folder, *lines):
    (folder / "m.csv").write_text("\n".join(["subject,clip,label,path,onset,offset,apex,fps", *lines]))
    return {"use": "manifest", "path": str(folder / "m.csv")}


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("s3,x,b,0,0,7,3,200", True),
        ("s3,x,b,0,2,6,4,25", True),
        ("s3,x,b,copied,11,16,13,25", True),
        ("s3,x,b,as-bmp,0,7,3,25", True),
        ("s0,x,b,0,2,6,4,25", False),
        ("s3,x,b,same-neutral-face,0,7,3,25", False),
    ],
    ids=["another rate", "a part", "renumbered files", "another format", "one person", "one frame"],
)
def test_the_same_frames_are_found_however_the_row_is_written(run, tmp_path, line, refused):
    for t in range(8):
        for i in range(6):
            write_image(tmp_path / str(i) / f"{t}.png", texture(40, 40, (t / 5, 0), i))
        write_image(tmp_path / "copied" / f"img{t + 10}.png", texture(40, 40, (t / 5, 0)))
        write_image(tmp_path / "as-bmp" / f"{t}.bmp", np.dstack([texture(40, 40, (t / 5, 0))] * 3))
        write_image(tmp_path / "same-neutral-face" / f"{t}.png", texture(40, 40, (0, t / 5)))
    spec = experiment(
        manifest(tmp_path, *(f"s{i // 2},c{i},{'ab'[i % 2]},{i},0,7,3,25" for i in range(6)), line), p=BI_WOOF
    )
    for _ in range(2):  # The second answer comes from the cache.
        if refused:
            with pytest.raises(InputError, match=r"(?s)(?=.*s0/c0)(?=.*data/s3/x).*(identical content|shares frames)"):
                run(spec, "out")
        else:
            assert len(run(spec, "out").predictions) == 7


@pytest.mark.parametrize("blank", [False, True])
def test_the_same_flow_is_found_in_another_precision_unless_it_is_blank(run, tmp_path, blank):
    fields = np.random.default_rng(0).normal(size=(7, 8, 8, 2))
    fields[[0, 6]] = 0 if blank else fields[0]
    for i, field in enumerate(fields):
        np.save(tmp_path / f"{i}.npy", field.astype(np.float32 if i == 6 and not blank else float))
    table = manifest(tmp_path, *(f"s{i // 2},c{i},{'ab'[i % 2]},{i}.npy,,,," for i in range(7)))
    spec = experiment(table, p={"features": "flow-image", "classifier": "knn"})
    if blank:
        assert len(run(spec).predictions) == 7
    else:
        with pytest.raises(InputError, match="data/s0/c0 and data/s3/c6 have identical content"):
            run(spec)


def test_one_row_is_found_in_another_table_under_another_label(run, tmp_path):
    (X, y, subjects), other = blobs(), blobs(seed=1)[0]
    other[20] = X[3].astype(np.float32)
    tables = {"a": feature_table(tmp_path / "a.npz", X, y, subjects), "b": feature_table(tmp_path / "b.npz", other, y)}
    with pytest.raises(InputError, match="b/21 and a/s0/4 have identical content"):
        run(experiment(None, "cross-database", p={"classifier": "svm"}) | {"datasets": tables})


KINDS = {
    "continuous": lambda rng, n: rng.normal(size=(n, 4)),
    "counts": lambda rng, n: rng.poisson(rng.uniform(0, 40, 300), (n, 300)),
    "long binary": lambda rng, n: rng.integers(0, 2, (n, 1000)),
}
HONEST = {
    "levels": lambda rng, n: rng.integers(0, 3, (n, 4)),
    "action units": lambda rng, n: (rng.random((6, 17)) < 0.3)[rng.integers(0, 6, n)] ^ (rng.random((n, 17)) < 0.02),
    "one-hot": lambda rng, n: np.eye(500)[rng.integers(0, 40, n)],
    "one rounded number": lambda rng, n: rng.normal(size=(n, 1)).round(2),
    "three prototypes": lambda rng, n: rng.normal(size=(3, 8))[np.arange(n) % 3],
    "failed clips": lambda rng, n: rng.random((n, 59)) * (rng.random((n, 1)) < 0.8),
    "still clips": lambda rng, n: np.where(
        rng.random((n, 1)) < 0.8, rng.poisson(2, (n, 590)) / 9, np.arange(590) % 59 == 0
    ),
}


def groups(X):
    return _among_rows([Sample(None, str(i), "a", row) for i, row in enumerate(X)], list(X)).groups


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), rows=st.integers(12, 100))
def test_a_copied_row_is_found(kind, seed, rows):
    X = KINDS[kind](np.random.default_rng(seed), rows)
    assert groups(np.concatenate([X, X[5:6]])) == [[5, rows]]


@pytest.mark.parametrize("kind", HONEST)
@given(seed=st.integers(0, 999), rows=st.integers(12, 200))
def test_rows_that_are_equal_by_chance_pass(kind, seed, rows):
    assert groups(HONEST[kind](np.random.default_rng(seed), rows)) == []


NETWORK = """
import torch
class Net(NetworkClassifier):
    epochs = 1
    def build(self, shape, classes): return torch.nn.Linear(shape[0], classes)
class Loading(Net):
    def build(self, shape, classes):
        (layer := super().build(shape, classes)).load_state_dict(torch.load(__file__[:-4] + "plain.pt"))
        return layer
"""


@pytest.fixture
def pretrained(tmp_path):
    """Trains on one table, and gives experiments that start from the saved models."""
    plugin = write_plugin(tmp_path / "p.py", NETWORK, classifiers={"net": "Net", "loading": "Loading"})

    def spec(name, seed, prefix="s", use="net", **settings):
        X, y, subjects = blobs(seed=seed, spread=0.2)
        table = feature_table(tmp_path / f"{name}.npz", X, y, prefix and np.char.replace(subjects, "s", prefix))
        return experiment(None, "holdout", p={"classifier": {"use": use, **settings}}) | {"datasets": {name: table}}

    def fit(file, *arguments, **settings):
        merbench.fit(spec(*arguments, **settings), out=tmp_path / "fit", jobs=1, plugins=[plugin]).save(tmp_path / file)
        return str(tmp_path / file)

    return plugin, spec, fit


@pytest.mark.parametrize(
    ("table", "seen"),
    [
        (("first", 1), "the person first/s"),
        (("FIRST", 1, "S0"), "the person FIRST/S0"),
        (("renamed", 0, "t"), "the content of renamed/t"),
        (("first", 1, None), "the people of first"),
    ],
)
@pytest.mark.parametrize("generations", [1, 2])
def test_a_fold_that_tests_someone_behind_the_weights_is_refused(run, pretrained, table, seen, generations):
    plugin, spec, fit = pretrained
    weights = fit("first.bin", "first", 0)
    if generations == 2:
        weights = fit("second.bin", "second", 2, weights=weights)
    (failure,) = run(spec(*table, weights=weights), plugins=[plugin], failing=True).failures
    assert f"was trained on {seen}" in failure["error"]


def test_a_model_of_other_people_is_really_the_start_and_is_not_marked(run, pretrained):
    plugin, spec, fit = pretrained
    weights = fit("m.merbench", "first", 0, epochs=100, learning_rate=0.05)
    board = run(spec("other", 1, weights=weights, learning_rate=1e-9), plugins=[plugin]).leaderboard
    assert (board["accuracy"][0], board["unknown_weights"][0]) == (1, False)


def test_weights_of_unknown_origin_are_marked_wherever_they_come_in(run, cli, pretrained, tmp_path):
    import torch

    plugin, spec, fit = pretrained
    torch.save(torch.nn.Linear(6, 3).state_dict(), tmp_path / "plain.pt")
    inherited = fit("m.merbench", "first", 0, weights=str(tmp_path / "plain.pt"))
    for settings in ({"weights": str(tmp_path / "plain.pt")}, {"weights": inherited}, {"use": "loading"}):
        results = run(spec("other", 1, **settings), plugins=[plugin])
        assert results.leaderboard["unknown_weights"].tolist() == [True]
    cli("report", results.folder)
    assert "| fixed W |" in (results.folder / "report.md").read_text()
