"""Two whole tables of Liong et al., on drawn faces in SMIC's folders: 164 clips of 16 subjects."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import merbench
from benchmarks import plain_table3
from benchmarks.measuring import Finding, in_turn, ratio, timed
from benchmarks.runner import HELPERS, SCRATCH, cold, warm_up

SUBJECTS = 16


def _smic() -> Path:
    samples = list(merbench.create("dataset", "synthetic", subjects=SUBJECTS, clips=11, motion=2).samples())
    for i in np.linspace(0, len(samples) - 1, 164).astype(int):
        s = samples[i]
        name = f"{s.subject}_{'sur' if s.label == 'surprise' else s.label[:2]}_{s.clip[-2:]}"
        (folder := SCRATCH / "smic" / "HS" / s.subject / "micro" / s.label / name).mkdir(parents=True)
        for t, frame in enumerate(s.load().frames):
            cv2.imwrite(str(folder / f"reg_image{t:03}.bmp"), frame[..., ::-1])
    return SCRATCH / "smic"


def table3() -> Iterator[Finding]:
    """A round takes minutes, in which a shared machine's speed drifts by more than the lead on the target."""
    smic = _smic()
    warm_up()
    ours, theirs, results, plain = in_turn(
        partial(cold, "liong-table3", data={"smic": smic}), partial(plain_table3.table3, smic), 3
    )
    scores = results.leaderboard.set_index("variant")["uf1"]
    gaps = [
        abs(uf1 - scores[scores.index.str.match(f"flow={flow}.*blocks={blocks}$")].item())
        for (flow, blocks), uf1 in plain.items()
    ]
    assert np.mean(gaps) < 0.02, gaps
    yield ratio("Liong's Table 3, 164 clips, cold", ours, theirs, 2.2, f"UF1 differs by {np.mean(gaps):.3f} on average")


def table4() -> Iterator[Finding]:
    """Two folds on two cores, times eight. That also counts eight times what is done once for all folds."""
    plan = {"extends": "liong-table4", "protocol": {"use": "some-subjects", "count": 2}}
    smic = _smic()
    warm_up()
    seconds, results = timed(partial(cold, plan, 2, data={"smic": smic}, plugins=[HELPERS]))
    # Fakes are stored only if a GAN was trained for them, and each of the 2 × 6 training sides has two sorts.
    trained = len(list(results.folder.parent.glob("cache/fakes/*/*.entry")))
    assert (len(results.leaderboard), trained) == (80, 24), trained
    details = f"{seconds / 60:.1f} min for two folds"
    yield Finding("Liong's Table 4, on two cores", seconds * SUBJECTS / 2 / 3600, "h", most=4, details=details)
