"""The one place that reaches into loky, which has no public setting for this.

loky replaces a worker that has grown by 300 MB since its first job, because it suspects a leak. Ours grow that much on
purpose: they import PyTorch, and keep up to 512 MiB of features. Each replacement imports and reads all that again, and
loky warns the user about it. With two workers on the 442 clips of MEGC 2019, the workers' CPU time rose from 16 s to
25 s for an SVM and then a small network, and from 15 s to 20 s for a sweep over four sizes of flow image.

Python's own pool replaces no worker, but it runs the user's script again in each, and can't kill one that hangs.
"""

from joblib.externals.loky import process_executor


def keep_this_worker() -> None:
    """Stop loky from replacing the calling worker, however much it grows."""
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**62
