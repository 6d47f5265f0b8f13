import os
import subprocess
import sys

EVERY_FASTMATH_KERNEL = """
import hashlib
import numpy as np
from merbench import create
from merbench.plugins.classifier.pairwise import chi_squared

sample = next(create("dataset", "synthetic").samples())
frames, X = sample.load().grey().frames, np.random.default_rng(0).random((60, 300))
for result in (
    create("flow", "tvl1").estimate(frames[0], frames[sample.apex]),
    create("adapter", "tsrg").adapt(X[:30], np.arange(30) % 3, X[30:]).Xt,
    chi_squared(X, X),
):
    print(hashlib.sha256(result.tobytes()).hexdigest())
"""


def test_kernels_give_the_same_bits_when_compiled_and_when_loaded(tmp_path):
    def digests():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", EVERY_FASTMATH_KERNEL], env=environment).split()

    compiled = digests()
    assert len(compiled) == 3
    assert list(tmp_path.rglob("*.nbc"))
    assert digests() == compiled
