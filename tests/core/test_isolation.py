"""Nothing that was learnt outlives its fold."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import merbench
from merbench.core.methods.isolation.snapshots import Snapshot

from helpers import BI_WOOF, TINY, answers, constant_plugin, experiment, feature_table, write_plugin

# (the top of the plugin, what each fit does, how many fits it can tell that it has seen)
HIDING_PLACES = {
    "a global": ("n = 0", "global n; n += 1", "n"),
    "a new global": ("", "globals()['n'] = globals().get('n', 0) + 1", "n"),
    "a nested container": ("seen = {'a': [set()]}", "seen['a'][0].add(y.tobytes() + X.tobytes())", "len(seen['a'][0])"),
    "the class": ("", "type(self).n = getattr(self, 'n', 0) + 1", "self.n"),
    "a default argument": ("def f(seen=[]): seen.append(1); return len(seen)", "pass", "f()"),
    "a closure": ("def make(n=0):\n def f():\n  nonlocal n; n += 1; return n\n return f\nf = make()", "pass", "f()"),
    "a cached function": ("import functools\nf = functools.cache(lambda: [])", "f().append(1)", "len(f())"),
    "a partial": ("import functools\nf = functools.partial(lambda s: s.append(1) or len(s), [])", "pass", "f()"),
    "slots": ("class S: __slots__ = ('n',)\ns = S()", "s.n = getattr(s, 'n', 0) + 1", "s.n"),
    "an array": ("a = np.zeros(3, int)", "a[1:] += 1", "a[2]"),
    "a table": ("import pandas\nt = pandas.DataFrame({'a': [0]})", "t[len(t.columns)] = 1", "len(t.columns) - 1"),
    "a generator": ("g = np.random.default_rng(0)", "pass", "1 + (g.random() != np.random.default_rng(0).random())"),
    "an iterator": ("counter = iter(range(1, 99))", "pass", "next(counter)"),
    "a thread's variable": ("import threading\nt = threading.local()", "t.n = getattr(t, 'n', 0) + 1", "t.n"),
    "an estimator": (
        "from sklearn.naive_bayes import GaussianNB\nm = GaussianNB()",
        "m.partial_fit(X, y, [0, 1, 2])",
        "round(m.class_count_.sum() / len(y))",
    ),
    "a network and its optimiser": (
        "import torch\nnet = torch.nn.Linear(1, 1)\ntorch.nn.init.zeros_(net.bias); torch.nn.init.zeros_(net.weight)\n"
        "sgd = torch.optim.SGD(net.parameters(), 1, momentum=0.9)",
        "(-net.bias).sum().backward(); sgd.step()",
        "round(net.bias.item())",
    ),
    "a module beside it": ("import store", "store.seen.append(1)", "len(store.seen)"),
    "a module that fit imports": ("", "import store; store.seen.append(1)", "len(store.seen)"),
}  # fmt: skip


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "store.py").write_text("seen = []")
    return experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "constant"})


@pytest.mark.parametrize(
    ("place", "jobs"), [*((place, 1) for place in HIDING_PLACES), ("a module that fit imports", 2)]
)
def test_every_fold_is_the_first_that_a_method_sees(run, spec, tmp_path, place, jobs):
    top, in_fit, fits = HIDING_PLACES[place]
    plugin = constant_plugin(tmp_path / "p.py", f"min({fits}, 2)", top, in_fit)
    assert answers(run(spec, plugins=[plugin], jobs=jobs)) == {"p": "b"}


def test_a_parameter_object_starts_clean_and_is_left_as_it_was(run, tmp_path):
    from sklearn.naive_bayes import GaussianNB

    body = """
    class Warm:
        def __init__(self, model): self.model = model
        def fit(self, X, y): self.model.partial_fit(X, y, [0, 1, 2])
        def predict(self, X): return np.full(len(X), int(self.model.class_count_.sum() == 36))
    """
    plugin, model = write_plugin(tmp_path / "p.py", body, classifiers={"warm": "Warm"}), GaussianNB()
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": {"use": "warm", "model": model}})
    assert answers(run(spec, plugins=[plugin])) == {"p": "b"}
    assert not hasattr(model, "class_count_")


@pytest.mark.parametrize(
    ("top", "in_fit"),
    [
        ("import cv2\nmodel = cv2.ml.SVM_create()", "pass"),
        ("import torch\nmodel = torch.nn.LazyLinear(1)", "model(torch.ones(1, 2))"),
    ],
    ids=["never readable", "changed for good"],
)
def test_what_cannot_be_reset_fails_every_row_that_could_use_it(run, spec, tmp_path, top, in_fit):
    plugin = constant_plugin(tmp_path / "p.py", 0, top, in_fit)
    spec["pipelines"]["later"] = {"adapter": "unit", "classifier": "constant"}
    failures = run(spec, plugins=[plugin], failing=True).failures
    assert [bool(re.search(r": model\S* lives outside the method's", row["error"])) for row in failures] == [True, True]


def test_an_installed_plugin_and_a_helper_from_git_start_clean_too(run, spec, tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    constant_plugin(
        site / "lab_plugin.py",
        "len(seen) * len(lab_tools.seen)",
        "import lab_tools\nseen = []",
        "seen.append(1); lab_tools.seen.append(1)",
    )
    (site / "lab_tools.py").write_text("seen = []")
    files = {
        "lab_plugin": {"entry_points.txt": "[merbench]\nlab = lab_plugin"},
        "lab_tools": {"direct_url.json": '{"vcs_info": {}}', "RECORD": "lab_tools.py,,"},
    }
    for name, own in files.items():
        (info := site / f"{name}-1.dist-info").mkdir()
        for file, text in (own | {"METADATA": f"Name: {name}\nVersion: 1"}).items():
            (info / file).write_text(text)
    monkeypatch.syspath_prepend(site)
    assert answers(run(spec)) == {"p": "b"}


CHECKPOINT = "import pickle, tempfile, torch\nfrom pathlib import Path\nF = Path(__file__).with_name('best.pt')"


@pytest.mark.parametrize(
    "in_fit",
    [
        "if not F.exists(): F.write_bytes(y.tobytes())\nF.read_bytes()",
        "if F.exists(): torch.load(F)\ntorch.save(torch.zeros(1), str(F))",
    ],
    ids=["trained once", "resumed"],
)
def test_a_checkpoint_from_another_fold_fails_the_row_in_every_run(run, spec, tmp_path, in_fit):
    plugin = constant_plugin(tmp_path / "p.py", 0, CHECKPOINT, in_fit)
    for _ in range(2):
        (failure,) = run(spec, "out", plugins=[plugin], failing=True).failures
        assert "best.pt, which a fold has written" in failure["error"]


@pytest.mark.parametrize(
    "in_fit",
    [
        "torch.save(torch.zeros(1), str(F)); torch.load(F)",
        "with tempfile.TemporaryDirectory() as d: Path(d, 'a').write_text('1'); Path(d, 'a').read_text()",
        "with open(F.with_name('train.log'), 'a') as log: print(len(y), file=log)",
    ],
    ids=["its own checkpoint", "a temporary file", "a log"],
)
def test_a_folds_own_files_neither_fail_it_nor_void_it(run, spec, tmp_path, in_fit):
    plugin = constant_plugin(tmp_path / "p.py", 0, CHECKPOINT, in_fit)
    run(spec, "out", plugins=[plugin])
    assert merbench.dry_run(spec, tmp_path / "out", plugins=[plugin]).work["fits"] == (5, 5)


def test_folds_that_share_a_checkpoints_name_at_the_same_time_fail_and_leave_nothing_cached(run, spec, tmp_path):
    top = "import time\nfrom pathlib import Path\nF = Path(__file__).with_name('best')"
    plugin = constant_plugin(tmp_path / "p.py", 0, top, "F.write_bytes(y.tobytes()); time.sleep(2); F.read_bytes()")
    (failure,) = run(spec, "out", plugins=[plugin], jobs=2, failing=True).failures
    assert "tempfile.TemporaryDirectory" in failure["error"]


def test_a_per_clip_stage_loads_its_network_once_but_learns_nothing_from_earlier_clips(run, tmp_path):
    body = """
    from pathlib import Path
    network, total, buffer = None, np.zeros(1), np.zeros(42)
    class Loads:
        def extract(self, flow):
            global network
            if network is None:
                network = np.ones(42)
                with Path(__file__).with_name("loads").open("a") as log: log.write("x")
            return flow.p[::9, ::9].ravel() * network
    class Remembers:
        def extract(self, flow):
            buffer[:] = flow.p[::9, ::9].ravel() + 1000 * total
            total[:] += 1
            return buffer
    """
    results = {}
    for name in ("Loads", "Remembers"):
        plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"mine": name})
        results[name] = run(experiment(TINY, p=BI_WOOF | {"features": "mine"}), plugins=[plugin]).predictions
    assert (tmp_path / "loads").read_text() == "x"
    assert results["Remembers"].equals(results["Loads"])
    assert results["Loads"]["prediction"].nunique() == 3


NESTED = st.recursive(
    st.integers() | st.builds(np.arange, st.integers(1, 3)) | st.sets(st.integers(), max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(st.integers(), inner, max_size=3),
    max_leaves=8,
)


def spoil(value):
    for item in list(value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()):
        spoil(item)
    if isinstance(value, np.ndarray):
        value += 1
    elif isinstance(value, list):
        value.insert(0, "new")
    elif isinstance(value, dict | set):
        value.clear()


@given(NESTED)
def test_a_snapshot_undoes_any_change_in_place(value):
    root = [value]
    before, snapshot = repr(root), Snapshot([("root", root)])
    spoil(root)
    assert snapshot.changed()
    snapshot.restore()
    assert (root[0] is value, snapshot.changed(), sorted(repr(root))) == (True, False, sorted(before))


def test_two_methods_that_share_a_module_see_no_earlier_clip(run, tmp_path):
    body = """
    seen = []
    class A:
        def extract(self, flow):
            seen.append(flow)
            return np.array([len(seen), flow.p.sum()])
    class B(A): pass
    """
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"a": "A", "b": "B"})
    pipeline = {"flow": "lucas-kanade", "features": ["a", "b"]}
    (fold, *_) = merbench.prepare(experiment(TINY, p=pipeline), out=tmp_path, jobs=1, plugins=[plugin]).folds
    assert {count for side in (fold.X_train, fold.X_test) for X in side.values() for count in X[:, 0]} == {1}
