"""The worker processes of one machine."""

import os
import subprocess
import sys
import time

from merbench.core.engine.backends.local import start_pool

from helpers import experiment, feature_table


def test_a_worker_that_grows_is_not_replaced():
    def grow():
        sys.ballast = b"x" * 400_000_000
        time.sleep(1.1)  # loky looks at a worker's memory at most once a second.

    pool = start_pool(1, [])
    try:
        first = pool.submit(os.getpid).result()
        pool.submit(grow).result()
        assert pool.submit(os.getpid).result() == first
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def test_a_script_without_a_main_guard_runs_once(tmp_path, out):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    code = f"import merbench\nprint('started')\nprint(len(merbench.run({spec!r}, {str(out)!r}, jobs=2).leaderboard))"
    (tmp_path / "script.py").write_text(code)
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True).split() == ["started", "1"]
