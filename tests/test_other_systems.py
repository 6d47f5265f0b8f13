"""What Windows and macOS do differently, as far as it can be simulated."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import merbench
from merbench.cli.run import _quoted

from helpers import command, feature_table


@pytest.mark.parametrize("code_page", ["cp1252", "gbk"])
def test_redirected_output_loses_no_name(tmp_path, code_page):
    (tmp_path / "p.csv").write_text("label,prediction\na,a\nb,b\n")
    environment = os.environ | {"PYTHONIOENCODING": code_page}
    output = subprocess.check_output(command("score", tmp_path / "p.csv", "--name", "微ğ😀"), env=environment)
    assert output.decode().startswith("微ğ😀: ")


@pytest.mark.parametrize(
    ("system", "path", "typed"),
    [
        ("win32", r"D:\runs", r"D:\runs"),
        ("win32", r"D:\my runs&more", r'"D:\my runs&more"'),
        ("linux", "a $b", "'a $b'"),
    ],
)
def test_a_printed_command_suits_the_shell(monkeypatch, system, path, typed):
    given = Path(path)
    monkeypatch.setattr(sys, "platform", system)
    assert _quoted(given) == typed


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_workers_end_with_their_parent_although_they_keep_its_process_id(tmp_path):
    (tmp_path / "p.py").write_text("import os\nparent = os.getppid()\nos.getppid = lambda: parent\n")
    code = f"""
import os, time
from merbench.core.cache.modules.plugin_files import PluginFile
from merbench.core.engine.backends.local import start_pool
pool = start_pool(1, [PluginFile.read({str(tmp_path / "p.py")!r})])
print(pool.submit(os.getpid).result(), flush=True)
pool.submit(time.sleep, 600).result()
"""
    parent = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert int(parent.stdout.readline()) != parent.pid
    time.sleep(0.2)
    parent.send_signal(signal.SIGKILL)
    # The pipe closes only when the worker has ended too.
    assert parent.communicate(timeout=60)[0] == b""


def test_an_operation_that_apples_gpu_lacks_gets_a_message(tmp_path):
    class Lacking(merbench.NetworkClassifier):
        def build(self, shape, classes):
            raise NotImplementedError("The operator 'aten::max_pool3d' is not currently implemented for the MPS device")

    samples = merbench.create("dataset", "feature-table", path=feature_table(tmp_path / "f.npz")["path"]).samples()
    with pytest.raises(merbench.InputError, match=r"Use --device cpu.*max_pool3d"):
        Lacking().fit([sample.load() for sample in samples], [sample.label for sample in samples])
    assert os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] == "1"
