"""Single methods, on one core."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import baselines
from benchmarks.measuring import Finding, face_clip, grey, in_turn, ratio, real_data, timed
from benchmarks.published_adapters import cdmer_experiment
from merbench import Array, Clip, Flow, create
from merbench.core.data.clips import to_grey
from merbench.core.methods.registry import Registry
from merbench.media import read_flow, read_image


def tvl1() -> Iterator[Finding]:
    pairs = {}
    for height, width in ((170, 140), (340, 280)):
        sample = next(create("dataset", "synthetic", height=height, width=width).samples())
        frames = sample.load().grey().frames
        pairs[f"a face of {height}×{width}"] = frames[0], frames[sample.apex], sample.true_flow.load().field
    for folder in sorted((real_data() / "middlebury").iterdir()):
        frames = [to_grey(read_image(folder / f"frame{t}.png")) for t in (10, 11)]
        pairs[folder.name] = *frames, read_flow(folder / "flow10.flo").field
    for name, (first, second, truth) in pairs.items():
        ours, theirs, *flows = in_turn(
            *(partial(create("flow", n).estimate, first, second) for n in ("tvl1", "tvl1-opencv")),
            rounds=max(5, 1_000_000 // first.size),
        )
        errors = [np.nanmean(np.linalg.norm(flow - truth, axis=2)) for flow in flows]
        assert abs(errors[0] / errors[1] - 1) < 0.05, errors
        yield ratio(f"tvl1, {name}", ours, theirs, 35, f"endpoint errors {errors[0]:.4f} and {errors[1]:.4f}")


def lbp_top() -> Iterator[Finding]:
    """scikit-image interpolates the four diagonal neighbours, so ours is timed and compared both ways."""
    volume = grey(face_clip(64, 340, 280))
    for sampling, must in (("nearest", 80), ("bilinear", 70)):
        extractor = create("features", "lbp-top", sampling=sampling)
        ours, theirs, *vectors = in_turn(
            partial(extractor.extract, Clip(volume)), partial(baselines.skimage_lbp_top, volume, 5), 3
        )
        # The two order their bins differently.
        gap = np.abs(np.subtract(*(np.sort(vector.reshape(-1, 59)) for vector in vectors))).sum(axis=1).mean() / 2
        assert sampling == "nearest" or gap < 0.01, gap
        yield ratio(f"lbp-top, {sampling}", ours, theirs, must, f"histograms differ in {gap:.2%} of their mass")


def higo_top() -> Iterator[Finding]:
    volume = grey(face_clip(64, 340, 280))
    ours, theirs, *vectors = in_turn(
        partial(create("features", "higo-top").extract, Clip(volume)), partial(baselines.numpy_higo_top, volume, 5)
    )
    assert np.abs(np.subtract(*vectors)).max() < 1e-6
    yield ratio("higo-top", ours, theirs, 10, "equal histograms")


def _cdmer(*names: str) -> Iterator[tuple[Array, Array]]:
    tables = cdmer_experiment(real_data(), [], {})["datasets"]
    for name in names:
        samples = create("dataset", tables[name].pop("use"), **tables[name]).samples()
        yield np.array([sample.content for sample in samples]), np.array([sample.label for sample in samples])


def tsrg() -> Iterator[Finding]:
    (Xs, ys), (Xt, _) = _cdmer("VIS", "NIR")
    ours, theirs, adapted, plain = in_turn(
        partial(create("adapter", "tsrg").adapt, Xs, ys, Xt), partial(baselines.plain_tsrg, Xs, Xt), 2
    )
    assert (adapted.predictions == create("classifier", "svm", C=1).fit(Xs, ys).predict(plain)).all()
    yield ratio("tsrg", ours, theirs, 3, f"equal predictions, features within {np.abs(adapted.Xt - plain).max():.0e}")


def sljda() -> Iterator[Finding]:
    (Xs, ys), (Xt, _) = _cdmer("CASME2", "VIS")
    adapter = create("adapter", "sljda")
    adapter.adapt(Xs[:99], ys[:99], Xt)
    yield Finding("sljda, 201 × 15,045", timed(partial(adapter.adapt, Xs, ys, Xt))[0], "s", most=0.5)


def descriptors() -> Iterator[Finding]:
    """At 32×170×140, beyond the flow. For those that learn, with their share of a fold's fit and transform."""
    clip, estimator = face_clip(32, 170, 140), create("flow", "tvl1")
    frames = grey(clip)
    flows = [Flow(estimator.estimate(frames[0], frame), landmarks=clip.landmarks) for frame in frames[1:]]
    # The time of "pretrained" is that of whichever model the user names.
    for entry in (own for own in Registry().of_kind("features") if own.method.name != "pretrained"):
        extractor, name = create("features", entry.method.name), entry.method.name
        given = {"clip": [clip], "flow": flows[:1], "flow-sequence": [flows, clip][: 1 + (name == "osw")]}
        work = partial(extractor.extract, *given[getattr(extractor, "consumes", "flow")])
        row, seconds = work(), timed(work)[0]
        if hasattr(extractor, "fit"):
            rows = np.stack([row] * 30)
            seconds += (
                timed(partial(extractor.fit, rows, np.arange(30) % 3))[0] / 30
                + timed(partial(extractor.transform, rows))[0] / 30
            )
        yield Finding(name, seconds, "s", most=3 if name == "distlbp-rip" else 0.5)
