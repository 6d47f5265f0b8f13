"""Liong's Table 3 as a plain script of OpenCV, NumPy and scikit-learn. It computes each flow once."""

from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut
from sklearn.svm import SVC

from merbench import Array, Clip
from merbench.plugins.flow.gradient import LucasKanade, coarse_to_fine
from merbench.plugins.spotter.apex import DivideConquer


def rlof(first: Array, second: Array) -> Array:
    parameters = cv2.optflow.RLOFOpticalFlowParameter_create()
    parameters.setUseMEstimator(True)
    return cv2.optflow.DenseRLOFOpticalFlow_create(parameters).calc(
        np.dstack([first] * 3), np.dstack([second] * 3), None
    )


def horn_schunck(ix: Array, iy: Array, it: Array, flow: Array) -> Array:
    p, q = flow[..., 0], flow[..., 1]
    neighbours, damping = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12, 1 / (100 + ix**2 + iy**2)
    for _ in range(200):
        p, q = (cv2.filter2D(plane, -1, neighbours, borderType=cv2.BORDER_REPLICATE) for plane in (p, q))
        r = (ix * p + iy * q + it) * damping
        p -= ix * r
        q -= iy * r
    return np.dstack([p, q])


# merbench's spotter, its Lucas-Kanade and its gradients are plain NumPy and OpenCV, so the script borrows them.
FLOWS = {
    "tvl1": lambda a, b: cv2.optflow.DualTVL1OpticalFlow_create(nscales=4, scaleStep=0.5, medianFiltering=1).calc(
        a, b, None
    ),
    "farneback": lambda a, b: cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0),
    "rlof": rlof,
    "lucas-kanade": LucasKanade().estimate,
    "horn-schunck": lambda a, b: coarse_to_fine(a, b, horn_schunck, levels=1, sigma=1),
}


def bi_woof(flow: Array, blocks: int) -> Array:
    p, q = flow[..., 0].astype(float), flow[..., 1].astype(float)
    (py, px), (qy, qx) = np.gradient(p), np.gradient(q)
    strain, rho = np.sqrt(px**2 + qy**2 + (py + qx) ** 2 / 2), np.hypot(p, q)
    bins = ((np.arctan2(q, p) + np.pi) * 8 / (2 * np.pi)).astype(int) % 8
    rho[np.arctan2(q, p) > 0.75 * np.pi] = 0
    rows, columns = (
        [slice(max(i * step - 1, 0), (i + 1) * step + 1 if i < blocks - 1 else None) for i in range(blocks)]
        for step in np.array(p.shape) // blocks
    )
    parts = []
    for i, j in np.ndindex(blocks, blocks):
        block = rows[i], columns[j]
        histogram = np.bincount(bins[block].ravel(), rho[block].ravel(), 8)
        parts.append(histogram / (histogram.sum() or 1) * strain[block].sum())
    return np.concatenate(parts) / (np.linalg.norm(parts) or 1)


def predictions(X: Array, y: Array, subjects: Array, splitter: GroupKFold | LeaveOneGroupOut, C: float | None) -> Array:
    guesses = y.copy()
    for train, test in splitter.split(X, y, subjects):
        data = X[train], y[train], subjects[train]
        best = C or max(
            (0.1, 1, 10, 100, 1000, 10000),
            key=lambda C: f1_score(data[1], predictions(*data, GroupKFold(5), C), average="macro"),
        )
        guesses[test] = SVC(kernel="linear", C=best).fit(*data[:2]).predict(X[test])
    return guesses


def table3(root: Path) -> dict[tuple[str, int], float]:
    folders, flows = sorted(root.glob("HS/*/micro/*/*")), {name: [] for name in FLOWS}
    for folder in folders:
        frames = np.array(
            [cv2.cvtColor(cv2.imread(str(file)), cv2.COLOR_BGR2GRAY) for file in sorted(folder.iterdir())]
        )
        apex = DivideConquer(signal="lbp").spot(Clip(frames))
        for name, estimate in FLOWS.items():
            flows[name].append(estimate(frames[0], frames[apex]))
    y, subjects = (np.array([folder.parts[at] for folder in folders]) for at in (-2, -4))
    return {
        (name, blocks): f1_score(
            y,
            predictions(np.array([bi_woof(f, blocks) for f in flows[name]]), y, subjects, LeaveOneGroupOut(), None),
            average="macro",
        )
        for name in FLOWS
        for blocks in range(5, 11)
    }
