import errno
import os
import re
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import merbench
from merbench.core.cache import store
from merbench.core.cache.keys import make_key
from merbench.core.cache.store import Cache, Stored
from merbench.core.data.context import Records

from helpers import BI_WOOF, TINY, answers, blobs, experiment, feature_table, write_plugin

CONSTANT = """
class {name}:
    def fit(self, X, y): pass
    def predict(self, X): return np.full(len(X), {answer})
"""


def entries(folder, stage="*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(f"cache/{stage}/*/*.entry")}


def test_editing_a_plugin_recomputes_its_results_and_no_others(run, tmp_path):
    def plugin(second):
        body = CONSTANT.format(name="One", answer=0) + CONSTANT.format(name="Two", answer=second)
        return write_plugin(tmp_path / "p.py", body, classifiers={"one": "One", "two": "Two"})

    pipelines = {name: {"classifier": name} for name in ("one", "two", "majority")}
    spec = experiment(feature_table(tmp_path / "f.npz"), **pipelines)
    assert answers(run(spec, "out", plugins=[plugin(1)])) == {"one": "a", "two": "b", "majority": "a"}
    before = entries(tmp_path / "out")
    assert answers(run(spec, "out", plugins=[plugin(2)])) == {"one": "a", "two": "c", "majority": "a"}
    after = entries(tmp_path / "out")
    assert before.items() <= after.items()
    assert len(after) - len(before) == 5  # One row's five folds.


@pytest.mark.parametrize("jobs", [1, 2])
def test_editing_a_module_that_a_plugin_imports_recomputes_it(run, tmp_path, jobs, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    helper = tmp_path / f"my_helper_{jobs}.py"
    body = f"import {helper.stem}\n" + CONSTANT.format(name="One", answer=f"{helper.stem}.ANSWER")
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"one": "One"})
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "one"})
    for code, label in enumerate("ab"):
        helper.write_text(f"ANSWER = {code}" + "\n" * code)
        assert answers(run(spec, "out", plugins=[plugin], jobs=jobs)) == {"p": label}


@pytest.mark.parametrize("annotation", ["", ": str", ": Path"])
def test_a_file_that_a_parameter_names_is_part_of_the_key(run, tmp_path, annotation):
    body = "from pathlib import Path\n" + CONSTANT.format(name="One", answer="self.answer")
    body += f"    def __init__(self, weights{annotation}): self.answer = int(Path(weights).read_text())"
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"one": "One"})
    classifier = {"use": "one", "weights": str(tmp_path / "weights.txt")}
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": classifier})
    for code, label in enumerate("ab"):
        (tmp_path / "weights.txt").write_text(str(code))
        assert answers(run(spec, "out", plugins=[plugin])) == {"p": label}


def test_a_large_file_that_changes_but_keeps_its_size_and_time_is_noticed(run, tmp_path):
    rng, lines = np.random.default_rng(0), ["subject,label,path"]
    for i in range(8):
        np.save(tmp_path / f"{i}.npy", rng.normal(size=(100, 100, 2)))
        lines.append(f"s{i // 4},{i % 2},{i}.npy")
    (tmp_path / "m.csv").write_text("\n".join(lines))
    spec = experiment(
        {"use": "manifest", "path": str(tmp_path / "m.csv")}, p={"features": "bi-woof", "classifier": "svm"}
    )
    run(spec, "out")
    stat = (tmp_path / "0.npy").stat()
    np.save(tmp_path / "0.npy", rng.normal(size=(100, 100, 2)))
    os.utime(tmp_path / "0.npy", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert merbench.dry_run(spec, tmp_path / "out").work["features"] == (8, 7)


def test_changed_training_labels_are_not_served_from_the_cache(run, tmp_path):
    X, y, subjects = blobs()
    for labels in (y, np.roll(y, 1)):
        spec = experiment(feature_table(tmp_path / "f.npz", X, labels, subjects), p={"classifier": "svm"})
        pd.testing.assert_frame_equal(run(spec, "shared").predictions, run(spec).predictions)


def test_a_second_seed_and_a_sweep_share_everything_upstream(run, tmp_path):
    forest = BI_WOOF | {"classifier": {"use": "random-forest", "trees": 2}}
    spec = experiment(TINY, svm=BI_WOOF | {"sweep": {"classifier.C": [1, 10], "features.bins": [4, 8]}}, forest=forest)
    assert merbench.dry_run(spec, tmp_path / "out").work == {"flows": (24, 0), "features": (48, 0), "fits": (20, 0)}
    assert not (tmp_path / "out").exists()
    run(spec, "out")
    assert len(entries(tmp_path / "out", "pairwise")) == 2
    plan = merbench.dry_run(spec | {"seeds": [0, 1]}, tmp_path / "out")
    assert plan.work == {"flows": (24, 24), "features": (48, 48), "fits": (24, 20)}


def test_a_dry_run_counts_the_fits_that_the_run_then_stores(run, tmp_path):
    forest = {"use": "random-forest", "trees": 2}
    pipelines = {
        "nested": {"classifier": "svm", "tune": {"classifier.C": [0.01, 1]}},
        "swept": {"sweep": {"classifier": ["svm", forest], "adapter": ["none", "standardise"]}},
        "peeking": {"classifier": "knn", "tune": {"classifier.k": [1, 3]}, "select": "oracle"},
        "both": {"ensemble": ["nested", "swept"]},
    }
    spec = experiment(feature_table(tmp_path / "f.npz"), **pipelines) | {"seeds": [0, 1]}
    before = merbench.dry_run(spec, tmp_path / "out")
    run(spec, "out")
    after = merbench.dry_run(spec, tmp_path / "out")
    stored = len(entries(tmp_path / "out", "fold")) + len(entries(tmp_path / "out", "ensemble"))
    assert (before.work["fits"], after.work["fits"]) == ((stored, 0), (stored, stored))
    assert [row["fits"] for row in before.rows] == [row["cached"] for row in after.rows]
    assert before.seconds > after.seconds == 0


def test_damaged_entries_are_recomputed(run, tmp_path):
    spec = experiment(TINY, p=BI_WOOF | {"spotter": "middle"})
    first = run(spec, "out").predictions
    for i, path in enumerate(entries(tmp_path / "out")):
        content = path.read_bytes()
        path.write_bytes([b"", content[: len(content) // 2], b"junk" * 50][i % 3])
    pd.testing.assert_frame_equal(run(spec, "out").predictions, first)


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_flipped_byte_never_gives_a_wrong_value(tmp_path_factory, position, flip):
    cache, key = Cache(tmp_path_factory.mktemp("cache")), make_key("test", 1)
    cache.put(key, Stored({"x": np.arange(20.0)}, Records(["note"], [("loss", 0.5, 1)], {"figure": b"png"})))
    (path,) = cache.folder.rglob("*.entry")
    content = bytearray(path.read_bytes())
    content[position % len(content)] ^= flip
    path.write_bytes(content)
    stored = cache.get(key)
    assert stored is None or (stored.arrays["x"].tolist(), stored.records.notes) == (list(range(20)), ["note"])


@given(
    hnp.arrays(hnp.scalar_dtypes() | hnp.unicode_string_dtypes(), hnp.array_shapes(min_dims=0, min_side=0, max_side=3)),
    st.sampled_from([np.asarray, np.transpose, np.flip]),
)
def test_any_plain_array_comes_back_as_it_was(tmp_path_factory, array, view):
    cache, key, array = Cache(tmp_path_factory.mktemp("cache")), make_key("test", 1), np.asarray(view(array))
    cache.put(key, Stored({"x": array, "after": np.arange(3)}))
    found = cache.get(key).arrays
    assert (found["x"].dtype, found["x"].shape, found["x"].tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert (found["after"].tolist(), found["x"].flags.writeable) == ([0, 1, 2], True)


def test_the_cache_neither_writes_nor_reads_objects(tmp_path):
    cache, key = Cache(tmp_path), make_key("test", 1)
    with pytest.raises(ValueError, match="holds objects"):
        cache.put(key, Stored({"x": np.array([print])}))
    cache.put(key, Stored({"x": np.ones(1)}))
    (path,) = (file for file in tmp_path.rglob("*") if file.is_file())
    line, end, content = path.read_bytes()[8:].partition(b"\n")
    for kind, readable in ((b'"<i8"', True), (b'"|O"', False)):
        forged = line.replace(b'"<f8"', kind) + end
        path.write_bytes(b"%08x" % zlib.crc32(forged) + forged + content)
        assert (cache.get(key) is not None) == readable


def test_the_cache_is_shown_and_pruned_by_stage_and_age(cli, run, tmp_path):
    results = run(experiment(TINY, p=BI_WOOF), "out")
    (tmp_path / "out" / "cache" / "flow" / "mine.txt").write_text("not the cache's")
    flows = list((tmp_path / "out" / "cache" / "flow").glob("*/*.entry"))
    assert re.search(r"flow +24 ", cli("cache", "--out", "out").output)
    os.utime(flows[0], (0, 0))
    assert "Deleted: 1 file" in cli("cache", "prune", "--out", "out", "--older-than", 30).output
    assert "Deleted: 23 files" in cli("cache", "prune", "--out", "out", "--stage", "flow").output
    cli("cache", "prune", "--out", "out")
    assert [file.name for file in (tmp_path / "out" / "cache").rglob("*") if file.is_file()] == ["mine.txt"]
    assert run(experiment(TINY, p=BI_WOOF), "out").predictions.equals(results.predictions)


def test_a_full_disk_is_named_and_a_rerun_resumes(run, monkeypatch, tmp_path):
    written, write = [], store.write_entry

    def fill(*arguments):
        if len(written) > 30:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(write(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(store, "write_entry", fill)
        with pytest.raises(merbench.InputError, match="No space left on device"):
            run(experiment(TINY, p=BI_WOOF), "out")
    flows = len(entries(tmp_path / "out", "flow"))
    assert 0 < flows < 24
    assert merbench.dry_run(experiment(TINY, p=BI_WOOF), tmp_path / "out").work["flows"] == (24, flows)
    assert run(experiment(TINY, p=BI_WOOF), "out").predictions.equals(run(experiment(TINY, p=BI_WOOF)).predictions)
