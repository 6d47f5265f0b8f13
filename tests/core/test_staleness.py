"""A cached result is used only if computing it again would give the same."""

import importlib
import os
import subprocess
import sys
import textwrap

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import merbench
from merbench.core.cache import libraries
from merbench.core.cache.code import code_of
from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.evaluation.provenance import Provenance

from helpers import BI_WOOF, TINY, answers, constant_plugin, experiment, feature_table, write_plugin

HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"


@pytest.fixture(autouse=True)
def no_other_tests_loaded(monkeypatch):
    """A method that imports by name might use any own module that is loaded, and watching all the tests is slow."""
    for name in [name for name in sys.modules if name.startswith("tests.") and ".test_" in name and name != __name__]:
        monkeypatch.delitem(sys.modules, name)


@pytest.fixture
def spec(tmp_path):
    return experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "constant"})


def computed(tmp_path):
    return {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/cache/f[oe]*/*/*.entry")}


def write(name, text):
    def write_it(folder, code):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.format(code))

    return write_it


def listing(folder, code):
    (folder / "parts").mkdir(exist_ok=True)
    for i in range(code):
        (folder / "parts" / str(i)).touch()


def picture(folder, code):
    (folder / "masks").mkdir(exist_ok=True)
    cv2.imwrite(str(folder / "masks" / "face.png"), np.full((2, 2), code, np.uint8))


def optional(folder, code):
    if code:
        (folder / "extra.cfg").write_text(str(code))


# (the top of the plugin, its answer, what changes that answer)
USES = {
    "a file, at each fit": ("", "int((HERE / 'k').read_text())", write("k", "{}")),
    "a file, at the import": ("K = [int((HERE / 'k').read_text())]", "globals()['K'][0]", write("k", "{}")),
    "a file, once": (
        "import functools\nread = functools.cache(lambda: int((HERE / 'k').read_text()))",
        "read()",
        write("k", "{}"),
    ),
    "a file, through a library": ("", "int(np.loadtxt(HERE / 'k'))", write("k", "{}")),
    "a file, by compiled code": ("import cv2", "cv2.imread(str(HERE / 'masks' / 'face.png'))[0, 0, 0]", picture),
    "a file that was missing": ("F = HERE / 'extra.cfg'", "int(F.read_text()) if F.exists() else 0", optional),
    "a folder's listing": ("", "len(list((HERE / 'parts').iterdir()))", listing),
    "a module, by name": ("import importlib", "importlib.import_module('AID'.lower()).K", write("aid.py", "K={}")),
    "a package's module, late": ("", "__import__('pkg.deep').deep.K", write("pkg/deep.py", "K={}")),
    "a script, by its path": ("import runpy", "runpy.run_path(str(HERE / 's.py'))['K']", write("s.py", "K={}")),
}  # fmt: skip


@pytest.mark.parametrize(
    ("use", "jobs"), [*((use, 1) for use in USES), ("a file, once", 2), ("a module, by name", 2)], ids=str
)
def test_whatever_a_method_uses_counts_and_nothing_else_does(run, spec, tmp_path, use, jobs):
    top, answer, change = USES[use]
    plugin = constant_plugin(tmp_path / "mine" / "p.py", answer, HERE + top)
    for code, label in enumerate("abc" if jobs == 1 else "ab"):
        change(plugin.parent, code)
        assert answers(run(spec, "out", plugins=[plugin], jobs=jobs)) == {"p": label}
    before = computed(tmp_path)
    (plugin.parent / "notes.txt").write_text("unrelated")
    run(spec, "out", plugins=[plugin], jobs=jobs)
    assert computed(tmp_path) == before


def test_an_environment_variable_counts(run, spec, tmp_path, monkeypatch):
    plugin = constant_plugin(tmp_path / "p.py", "int(os.environ.get('MY_K', 0))", "import os")
    assert answers(run(spec, "out", plugins=[plugin])) == {"p": "a"}
    monkeypatch.setenv("MY_K", "2")
    assert answers(run(spec, "out", plugins=[plugin])) == {"p": "c"}


def test_a_relative_path_counts_from_where_the_run_starts(run, spec, tmp_path, monkeypatch):
    plugin = constant_plugin(tmp_path / "p.py", "int(open('k').read())")
    for code, label in enumerate("ab"):
        write(f"{label}/k", "{}")(tmp_path, code)
        monkeypatch.chdir(tmp_path / label)
        assert answers(run(spec, "out", plugins=[plugin])) == {"p": label}


def test_a_change_upstream_reaches_the_folds(run, tmp_path):
    body = HERE + "class F:\n    def extract(self, flow): return flow.p[::9, ::9] * float((HERE / 'k').read_text())"
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"f": "F"})
    spec = experiment(
        TINY, pairs=BI_WOOF | {"features": "f"}, rows=BI_WOOF | {"features": "f", "classifier": "softmax"}
    )
    for k, classes in (("1", 3), ("0", 1)):
        (tmp_path / "k").write_text(k)
        cached = run(spec, "out", plugins=[plugin]).predictions
        assert cached.equals(run(spec, plugins=[plugin]).predictions)
        assert (cached.groupby(["pipeline", "fold"])["prediction"].nunique().max() == 1) == (classes == 1)


@pytest.mark.parametrize("loader", ["np.load(HERE / f'{i}.npy')", "merbench.media.read_flow(HERE / f'{i}.npy')"])
def test_a_file_that_a_loader_finds_by_itself_counts(run, tmp_path, loader):
    body = f"""
    import merbench.media
    from pathlib import Path
    HERE = Path(__file__).parent
    def load(i): return Flow.of({loader})
    class Mine:
        def samples(self): return [Sample(i // 40, i, "ab"[i % 2], Lazy("flow", load, i)) for i in range(120)]
    """
    plugin = write_plugin(tmp_path / "p.py", body, datasets={"mine": "Mine"})
    spec = experiment(
        "mine", p={"features": {"use": "flow-image", "size": 2, "normalise": "none"}, "classifier": "knn"}
    )
    fields = np.random.default_rng(0).normal(size=(120, 4, 4, 2)) + 9 * (np.arange(120) % 2)[:, None, None, None]
    for i, field in enumerate(fields):
        np.save(tmp_path / f"{i}.npy", field)
    assert run(spec, "out", plugins=[plugin]).predictions["prediction"][118] == "a"
    np.save(tmp_path / "118.npy", fields[118] + 9)
    assert run(spec, "out", plugins=[plugin]).predictions["prediction"][118] == "b"


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_plugin_gets_the_modules_and_files_beside_it(run, tmp_path, monkeypatch, jobs):
    """They have the same text, and the working directory has a namesake too."""
    top = """
    import importlib, sys
    from pathlib import Path
    sys.path.insert(0, str(Path(__file__).with_name("repo")))
    import model
    """
    plugins = []
    for code, who in enumerate(("ann", "bob", "cat")):
        answer = "(model.K + late.K + importlib.import_module('nets.big').K) // 3"
        plugins.append(constant_plugin(tmp_path / who / f"{who}.py", answer, top, "import late"))
        for name in ("model.py", "late.py", "repo/nets/big.py"):
            (tmp_path / who / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / who / name).write_text("from pathlib import Path\nK = int(Path(__file__ + '.k').read_text())")
            (tmp_path / who / f"{name}.k").write_text(str(code))
    (tmp_path / "model.py").write_text("K = 99")
    monkeypatch.syspath_prepend(tmp_path)
    pipelines = {plugin.stem: {"classifier": f"{plugin.name}/constant"} for plugin in plugins}
    results = run(experiment(feature_table(tmp_path / "f.npz"), **pipelines), plugins=plugins, jobs=jobs)
    assert answers(results) == {"ann": "a", "bob": "b", "cat": "c"}


def test_a_class_from_the_module_beside_a_plugin_reaches_the_right_worker(run, tmp_path):
    plugins = []
    for code, who in enumerate(("ann", "bob")):
        constant_plugin(tmp_path / who / "model.py", code)
        target = "Constant" if code else "'model:Constant'"
        plugins.append(write_plugin(tmp_path / who / "p.py", "from model import Constant", classifiers={who: target}))
    spec = experiment(feature_table(tmp_path / "f.npz"), ann={"classifier": "ann"}, bob={"classifier": "bob"})
    assert answers(run(spec, plugins=plugins, jobs=2)) == {"ann": "a", "bob": "b"}


MAKERS = """
import dataclasses, functools
def predict(self, X): return np.full(len(X), self.k)
def by_closure(k):
    class C:
        def fit(self, X, y): pass
        def predict(self, X): return np.full(len(X), k)
    return C
def by_type(k): return type("C", (), {"k": k, "fit": lambda *_: None, "predict": predict})
def by_dataclass(k):
    return dataclasses.make_dataclass("C", [], namespace={"k": k, "fit": lambda *_: None, "predict": predict})
def by_partial(k):
    answer = functools.partialmethod(lambda self, X, k: np.full(len(X), k), k=k)
    return type("C", (), {"fit": lambda *_: None, "predict": answer})
def by_exec(k):
    exec(f"class C:\\n fit = print\\n def predict(self, X): return [{k}] * len(X)", space := {"__name__": "__main__"})
    return space["C"]
def by_array(k): return type("C", (), {"k": np.array(k), "fit": lambda *_: None, "predict": predict})
"""


@pytest.mark.parametrize("maker", ["closure", "type", "dataclass", "partial", "exec", "array"])
def test_two_classes_from_one_text_are_two_methods(run, tmp_path, maker):
    plugin = write_plugin(tmp_path / "p.py", MAKERS, classifiers={n: f"by_{maker}({k})" for k, n in enumerate("ab")})
    spec = experiment(feature_table(tmp_path / "f.npz"), a={"classifier": "a"}, b={"classifier": "b"})
    assert answers(run(spec, "out", plugins=[plugin])) == {"a": "a", "b": "b"}
    before = computed(tmp_path)
    run(spec, "out", plugins=[plugin])
    assert computed(tmp_path) == before


def notebook_class(cell):
    exec(textwrap.dedent(cell), space := {"__name__": "__main__", "np": np})
    return space["C"]


def test_a_notebooks_class_is_known_by_its_code_and_the_values_that_it_names():
    cell = (
        "W = np.array([{}])\nunrelated = {}\ndef f(x): return x {} W\nclass C:\n    {}\n    def fit(s, X): return f(X)"
    )
    digest = code_of(notebook_class(cell.format(1, 0, "+", "pass"))).digest
    assert code_of(notebook_class(cell.format(1, 5, "+", "'Now with a docstring.'"))).digest == digest
    others = [cell.format(2, 0, "+", "pass"), cell.format(1, 0, "-", "pass"), cell.format(1, 0, "+", "k = 1")]
    assert len({digest, *(code_of(notebook_class(other)).digest for other in others)}) == 4


def test_what_cannot_be_seen_is_never_cached():
    target = notebook_class("import cv2\nflow = cv2.DISOpticalFlow_create()\nclass C:\n    def f(self): return flow")
    assert code_of(target).digest != code_of(target).digest
    assert "DISOpticalFlow" in code_of(target).unkeyable


def test_a_method_that_starts_a_program_is_computed_in_every_run_and_says_so(run, spec, tmp_path):
    answer = f"int(subprocess.check_output([sys.executable, '-S', {str(tmp_path / 'tool')!r}]))"
    plugin = constant_plugin(tmp_path / "p.py", answer, "import subprocess, sys")
    for code, label in enumerate("ab"):
        (tmp_path / "tool").write_text(f"print({code})")
        assert answers(results := run(spec, "out", plugins=[plugin])) == {"p": label}
    assert "constant is computed anew in every run, since it starts another program" in results.run["rows"][0]["notes"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_value_that_a_notebook_sets_in_a_module_counts(run, spec, tmp_path, monkeypatch, jobs):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / f"settings{jobs}.py").write_text("K = 0")
    monkeypatch.syspath_prepend(tmp_path / "shared")
    settings = importlib.import_module(f"settings{jobs}")
    plugin = constant_plugin(tmp_path / "mine" / "p.py", f"settings{jobs}.K", f"import settings{jobs}")
    for settings.K, label in ((1, "b"), (2, "c")):
        assert answers(run(spec, "out", plugins=[plugin], jobs=jobs)) == {"p": label}


def test_objects_as_parameters_count_by_their_content(run, tmp_path):
    body = """
    class Asks:
        def __init__(self, ask): self.ask = ask
        def fit(self, X, y): pass
        def predict(self, X): return np.full(len(X), self.ask())
    """
    plugin, table = (
        write_plugin(tmp_path / "p.py", body, classifiers={"asks": "Asks"}),
        feature_table(tmp_path / "f.npz"),
    )
    for ask, label in zip((lambda: 0, lambda: 1, {0: 2}.__len__, np.array([2]).item), "abbc", strict=True):
        spec = experiment(table, p={"classifier": {"use": "asks", "ask": ask}})
        assert answers(run(spec, "out", plugins=[plugin])) == {"p": label}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.0, 1.0, "", "1", "a", b"1"]),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.sampled_from([1, "1"]), inner),
    max_leaves=4,
)


@given(VALUES, VALUES)
def test_two_values_have_one_digest_only_if_they_are_the_same(tmp_path_factory, a, b):
    prints = Fingerprinter(Cache(tmp_path_factory.getbasetemp(), read_only=True))
    assert (prints.of(a).digest == prints.of(b).digest) == (repr(a) == repr(b))


def test_comments_and_docstrings_discard_nothing(run, spec, tmp_path):
    def write_all(words):
        (tmp_path / "helper.py").write_text(f"{words}\ndef k():\n    {words}\n    return 1")
        (tmp_path / "late.py").write_text(f"{words}\nK = 0")
        top = f"{words}\nimport helper, importlib, warnings"
        in_fit = f"{words}\nwarnings.formatwarning('', Warning, __file__, 1)"
        return constant_plugin(tmp_path / "p.py", "helper.k() + importlib.import_module('late').K", top, in_fit)

    run(spec, "out", plugins=[write_all("")])
    before = computed(tmp_path)
    for words in ('"""Now documented."""', "# A comment."):
        assert answers(run(spec, "out", plugins=[write_all(words)])) == {"p": "b"}
        assert computed(tmp_path) == before


def test_a_clips_digest_and_its_seeds_outlive_an_upgrade(run, tmp_path, monkeypatch):
    body = "class Noise:\n    def extract(self, flow, context): return context.rng.random(3)"
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"noise": "Noise"})
    spec = experiment(TINY, p=BI_WOOF | {"features": "noise"})
    first, before = run(spec, "out", plugins=[plugin]), computed(tmp_path)
    monkeypatch.setattr(libraries, "digest", lambda *parts: "upgraded")
    monkeypatch.setattr("merbench.core.cache.modules.reloading._libraries", {})
    second = run(spec, "out", plugins=[plugin])
    assert len(computed(tmp_path)) == 2 * len(before)
    assert second.run["data"] == first.run["data"]
    assert second.predictions.equals(first.predictions)


def test_an_installed_helper_counts_with_all_that_it_requires(tmp_path, monkeypatch):
    def install(name, code, requires=""):
        (info := tmp_path / "site-packages" / f"{name}-1.0.dist-info").mkdir(parents=True, exist_ok=True)
        (info.parent / f"{name}.py").write_text(code)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n{requires}")
        (info / "RECORD").write_text(
            f"{name}.py,sha256={hash(code)},1\n{info.name}/RECORD,,\n../bin/x,{os.urandom(4).hex()},1"
        )

    def digest():
        importlib.invalidate_caches()
        libraries.forget_libraries()
        return libraries.library_digest("upper", thorough=True)

    install("upper", "import lower", "Requires-Dist: lower (>=1)\nRequires-Dist: absent; extra == 'x'")
    install("lower", "K = 0")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    seen = [digest()]
    install("lower", "K = 0")
    assert digest() == seen[0]
    install("lower", "K = 1")
    seen.append(digest())
    (edited := tmp_path / "site-packages" / "lower.py").write_text("K = 2  # by hand")
    os.utime(edited, (edited.stat().st_mtime + 5,) * 2)
    assert len({*seen, digest()}) == 3


def test_a_kernel_is_compiled_again_when_what_it_uses_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        "import consts\nfrom inner import twice\nfrom merbench.jit import kernel\n"
        "@kernel()\ndef f(): return twice(consts.K) + LATE\nLATE = int(open('late').read())\n"
        "print(f(), sum(f.stats.cache_hits.values()))"
    )

    def result(k, factor, late):
        (tmp_path / "consts.py").write_text(f"K = {k}")
        (tmp_path / "inner.py").write_text(
            f"from merbench.jit import kernel\n@kernel()\ndef twice(x): return {factor} * x"
        )
        (tmp_path / "late").write_text(str(late))
        return subprocess.check_output([sys.executable, "-B", "outer.py"], cwd=tmp_path, text=True).split()

    assert [result(*values) for values in ((1, 2, 0), (1, 2, 0), (5, 2, 0), (5, 3, 0), (5, 3, 1))] == [
        ["2", "0"], ["2", "1"], ["10", "0"], ["15", "0"], ["16", "0"],
    ]  # fmt: skip


def test_a_third_partys_pairwise_matrix_follows_its_parameters(run, tmp_path):
    body = """
    class Near:
        pairwise_name = "distances"
        def __init__(self, sign=1): self.sign = sign
        def pairwise(self, A, B): return self.sign * np.linalg.norm(A[:, None] - B, axis=2)
        def fit(self, X, y, pairwise): self.y = y
        def predict(self, X, pairwise): return self.y[pairwise.argmin(axis=1)]
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"near": "Near"})
    spec = experiment(
        feature_table(tmp_path / "f.npz", spread=0.1), p={"classifier": "near", "sweep": {"classifier.sign": [1, -1]}}
    )
    assert run(spec, plugins=[plugin]).leaderboard["accuracy"].tolist() == [1, 0]


def test_a_row_that_rests_on_two_versions_of_a_file_fails(tmp_path):
    cache = Cache(tmp_path)
    records = [cache.record("f", [Dependency("file", "weights.txt", state)]) for state in ("old", "new")]
    with pytest.raises(merbench.MethodError, match=r"weights\.txt was changed during the run"):
        Provenance.of(records, cache, set())


def test_recompute_voids_a_method_and_all_that_came_after_it(run, cli, tmp_path):
    spec = experiment(TINY, one=BI_WOOF, two=BI_WOOF | {"flow": "farneback"})
    other = experiment(TINY, knn=BI_WOOF | {"classifier": "knn"}) | {"name": "other"}
    run(other, "out")
    run(spec, "out")
    before = computed(tmp_path)
    assert merbench.dry_run(spec, tmp_path / "out", recompute=["lucas-kanade"]).work["fits"] == (8, 4)
    assert merbench.dry_run(spec, tmp_path / "out").work["fits"] == (8, 8)
    run(spec, "out", recompute=["lucas-kanade"])
    assert sum(before[path] != time for path, time in computed(tmp_path).items()) == 24 + 4
    assert merbench.dry_run(spec, tmp_path / "out").work["fits"] == (8, 8)
    assert merbench.dry_run(other, tmp_path / "out").work["fits"] == (4, 0)
    assert 'Did you mean "farneback"?' in cli("run", "demo", "--recompute", "farnebak").stderr
