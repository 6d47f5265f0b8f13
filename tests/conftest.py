import gc
import itertools
import os
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import merbench
from merbench.cli import main
from merbench.core.results import tracking

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ.pop("MLFLOW_TRACKING_URI", None)
# With the default of 700, imports and numba's compiler spend much of their time in the garbage collector.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _seeded():
    """Otherwise a network's first weights depend on which tests the process has run before."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MERBENCH_TEST_DATA"):
        pytest.skip("MERBENCH_TEST_DATA is not set; see docs/development.md")
    return Path(os.environ["MERBENCH_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def dlib_model():
    path = Path(os.environ.get("MERBENCH_DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat"))
    if not path.exists():
        pytest.skip("dlib's model is missing; see docs/development.md")
    return path


@pytest.fixture
def no_mlflow(monkeypatch):
    """Creating MLflow's database takes seconds, and most tests are about something else."""
    monkeypatch.setattr(tracking, "mirror", lambda *_: None)


@pytest.fixture
def run(tmp_path, no_mlflow):
    """`merbench.run` in this process, with a new cache unless `out` is given."""
    numbers = itertools.count()

    def run(experiment, out=None, failing=False, **options):
        out = tmp_path / (out or f"out{next(numbers)}")
        results = merbench.run(experiment, out, **{"jobs": 1, "device": "cpu", "progress": False} | options)
        assert failing or not results.failures, results.failures[0]["error"] + results.failures[0]["traceback"]
        return results

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch, no_mlflow):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    tracking.connect(folder)
    return folder / "mlflow.db"


@pytest.fixture
def out(tmp_path, empty_database):
    """An ``--out`` folder whose MLflow database is there already."""
    (tmp_path / "out").mkdir()
    shutil.copy(empty_database, tmp_path / "out")
    return tmp_path / "out"
