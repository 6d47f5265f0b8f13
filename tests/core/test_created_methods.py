"""A method that calls `merbench.create` finds the methods of all the ``--plugin`` files of its run."""

import sys

import numpy as np
import pytest

import merbench

from helpers import BI_WOOF, TINY, answers, constant_plugin, experiment, feature_table, write_plugin

WRAPPER = """
class Wrapper:
    def fit(self, X, y):
        self.inner = merbench.create("classifier", "constant")
        self.inner.fit(X, y)
    def predict(self, X): return self.inner.predict(X)
"""
LAZY_TARGET = """
from merbench import Method, hookimpl
@hookimpl
def merbench_classifiers(): return [Method("constant", "model:Constant")]
"""


@pytest.fixture
def spec(tmp_path):
    return experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "wrapper"})


@pytest.fixture
def wrapper(tmp_path):
    return write_plugin(tmp_path / "wrapper.py", WRAPPER, classifiers={"wrapper": "Wrapper"})


def cached_fits(spec, tmp_path, plugins):
    return merbench.dry_run(spec, tmp_path / "out", plugins=plugins).work["fits"][1]


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_edit_of_the_created_method_recomputes_its_creator(run, spec, wrapper, tmp_path, jobs):
    for code, label in enumerate("ab"):
        plugins = [wrapper, constant_plugin(tmp_path / "elsewhere" / "inner.py", code)]
        assert answers(run(spec, "out", plugins=plugins, jobs=jobs)) == {"p": label}
        assert cached_fits(spec, tmp_path, plugins) == 5


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_so_does_an_edit_of_a_module_that_it_imports(run, spec, wrapper, tmp_path, folder):
    constant_plugin(tmp_path / folder / "model.py", "answer.CODE", "import answer")
    (inner := tmp_path / folder / "inner.py").write_text(LAZY_TARGET)
    for code, label in enumerate("ab"):
        (tmp_path / folder / "answer.py").write_text(f"CODE = {code}")
        assert answers(run(spec, "out", plugins=[wrapper, inner])) == {"p": label}
        assert cached_fits(spec, tmp_path, [wrapper, inner]) == 5


def test_so_does_an_edit_during_the_run(run, spec, wrapper, tmp_path):
    inner = constant_plugin(tmp_path / "inner.py", "0 + 0")
    (editor := tmp_path / "editor.py").write_text(
        f"import pathlib\nf = pathlib.Path({str(inner)!r})\nf.write_text(f.read_text().replace('0 + 0', '1'))\n"
        + LAZY_TARGET.replace("constant", "unused")
    )
    for label in "ab":
        assert answers(run(spec, "out", plugins=[wrapper, inner, editor])) == {"p": label}


def test_only_the_files_of_this_run_count(run, spec, wrapper, tmp_path):
    files = [constant_plugin(tmp_path / f"inner{code}.py", code) for code in range(2)]
    for inner, label in zip(files, "ab", strict=True):
        assert answers(run(spec, "out", plugins=[inner, wrapper])) == {"p": label}
    with pytest.raises(merbench.InputError, match='no classifier "constant"'):
        merbench.create("classifier", "constant")
    (failure,) = run(spec, "out", plugins=[wrapper], failing=True).failures
    assert 'no classifier "constant"' in failure["error"]


def test_an_installed_method_finds_them_too(run, spec, tmp_path, monkeypatch):
    (info := tmp_path / "site-packages" / "lab_wrapper-1.dist-info").mkdir(parents=True)
    (info / "entry_points.txt").write_text("[merbench]\nlab = lab_wrapper")
    (info / "METADATA").write_text("Name: lab_wrapper\nVersion: 1")
    write_plugin(info.with_name("lab_wrapper.py"), WRAPPER, classifiers={"wrapper": "Wrapper"})
    monkeypatch.syspath_prepend(info.parent)
    for code, label in enumerate("ab"):
        plugins = [constant_plugin(tmp_path / f"inner{code}.py", code)]
        assert answers(run(spec, "out", plugins=plugins)) == {"p": label}
        assert cached_fits(spec, tmp_path, plugins) == 5


def test_neither_a_file_nor_its_hook_runs_again(run, spec, wrapper, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "events", [], raising=False)
    inner = constant_plugin(tmp_path / "inner.py", 1, "import sys\nsys.events.append('file')")
    inner.write_text(
        inner.read_text().replace("    return [Method", "    sys.events.append('hook')\n    return [Method")
    )
    wrapper.write_text(wrapper.read_text().replace('"constant")', f'"constant", plugins=[{str(inner)!r}])'))
    assert answers(run(spec, plugins=[wrapper, inner])) == {"p": "b"}
    assert sys.events == ["file", "hook"]


@pytest.mark.parametrize(("place", "jobs"), [("inner.py", 1), ("inner.py", 2), ("model.py", 1)])
def test_the_created_method_remembers_no_fold(run, spec, wrapper, tmp_path, place, jobs):
    (tmp_path / "elsewhere").mkdir()
    (inner := tmp_path / "elsewhere" / "inner.py").write_text(LAZY_TARGET)
    constant_plugin(inner.with_name(place), "min(len(seen), 2)", "seen = []", "seen.append(1)")
    assert answers(run(spec, plugins=[wrapper, inner], jobs=jobs)) == {"p": "b"}


def test_the_created_method_remembers_no_clip(run, tmp_path):
    body = """
    seen = []
    class Counts:
        def extract(self, flow):
            seen.append(1)
            return flow.p[::9, ::9].ravel() + 1000 * len(seen)
    """
    inner = write_plugin(tmp_path / "inner.py", body, feature_extractors={"counts": "Counts"})
    body = "class Outer:\n    def extract(self, flow): return create('features', 'counts').extract(flow)"
    outer = write_plugin(tmp_path / "outer.py", body, feature_extractors={"outer": "Outer"})
    specs = (experiment(TINY, p=BI_WOOF | {"features": name, "classifier": "knn"}) for name in ("counts", "outer"))
    direct, wrapped = (run(spec, plugins=[inner, outer]).predictions["prediction"].tolist() for spec in specs)
    assert wrapped == direct
    assert len(set(direct)) == 3


def test_check_fit_and_predict_find_them(cli, tmp_path):
    body = "class Coarse:\n    def extract(self, flow): return flow.field[::9, ::9].ravel()"
    inner = write_plugin(tmp_path / "inner.py", body, feature_extractors={"coarse": "Coarse"})
    body = """
    class Outer:
        def __init__(self): self.name = type(create("features", "coarse")).__name__
        def extract(self, flow): return create("features", "coarse").extract(flow)
    """
    plugins = [write_plugin(tmp_path / "outer.py", body, feature_extractors={"outer": "Outer"}), inner]
    assert "1 passed, 0 failed" in cli("check", "features", "outer", "--plugin", plugins[0], "--plugin", inner).output
    assert merbench.create("features", "outer", plugins=plugins).extract(merbench.Flow(np.ones((9, 9, 2)))).size == 2

    for name in ("outer", "coarse"):
        merbench.fit(experiment(TINY, p=BI_WOOF | {"features": name}), jobs=1, plugins=plugins).save(name)
    models = [merbench.load_model(name, plugins=plugins) for name in ("outer", "coarse")]
    merbench.dry_run(experiment(TINY, p=BI_WOOF))
    clip = next(merbench.create("dataset", "synthetic", height=60, width=50, frames=6).samples()).load()
    wrapped, direct = (model.predict(clip, cropped=True).scores for model in models)
    assert wrapped == pytest.approx(direct)
