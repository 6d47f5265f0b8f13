"""The small inputs that the checks give to methods. A flat one has no texture, no motion and no variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from merbench import Array, Clip, Flow, Sample
from merbench.core.methods.traits import Shape
from merbench.plugins.dataset.drawn_faces import smooth_noise
from merbench.plugins.dataset.synthetic import Synthetic

HEIGHT, WIDTH = 102, 84
FEATURES = 40
USUAL_INPUTS: dict[str, Shape] = {"motion": (3, 28, 28), "face": (6, 64, 64), "points": (68, 2)}
REGIONS = np.arange(FEATURES) // 8


def _samples(frames: int = 12, noise: float = 0.3) -> list[Sample]:
    dataset = Synthetic(
        subjects=1, clips=12, frames=frames, height=HEIGHT, width=WIDTH, motion=3, jitter=0, noise=noise
    )
    return list(dataset.samples())


def clip(number: int = 0, *, flat: bool = False) -> Clip:
    """A colour face with landmarks. Each `number` gives another expression, of another length."""
    sample = _samples(12 + 3 * number)[5 * number]
    loaded = sample.load()
    frames = np.asarray(loaded.frames)
    return loaded.replace(frames=np.full_like(frames, 128) if flat else frames, apex=sample.apex)


def _long_video() -> Sample:
    return next(iter(Synthetic(subjects=1, camera="VIS", frames=6, height=HEIGHT, width=WIDTH, motion=3).videos()))


def long_video(*, flat: bool = False) -> Clip:
    """A face that makes an expression now and then."""
    video = _long_video().load()
    frames = np.asarray(video.frames)
    return video.replace(frames=np.full_like(frames, 128) if flat else frames)


def long_video_events() -> tuple[tuple[float, float], ...]:
    """The first and the last frame of each expression in `long_video`."""
    return _long_video().intervals


def frame_scores(*, flat: bool = False) -> Array:
    """A score for each frame of `long_video`, which is high in its expressions."""
    frames = np.arange(len(_long_video().load()))
    inside = np.any([(first <= frames) & (frames <= last) for first, last in long_video_events()], axis=0)
    return np.where(inside, float(not flat), 0)


def portrait(*, flat: bool = False) -> Clip:
    """`clip` with room around the face, as a face detector needs."""
    face = clip(flat=flat)
    assert face.landmarks is not None
    frames = np.pad(np.asarray(face.frames), ((0, 0), (32, 32), (36, 36), (0, 0)), mode="edge")
    return face.replace(frames=frames, landmarks=face.landmarks + np.array([36, 32]), apex=None)


def planted_apexes() -> list[tuple[Clip, int]]:
    """Two noiseless clips, whose apexes lie early and late."""
    samples = _samples(21, noise=0)
    chosen = [min(samples, key=lambda sample: abs((sample.apex or 0) - wanted)) for wanted in (5, 15)]
    return [(sample.load(), int(sample.apex or 0)) for sample in chosen]


def flow(number: int = 0, *, flat: bool = False, step: int = 0) -> Flow:
    rng = np.random.default_rng([number, step])
    field = np.dstack([smooth_noise(rng, (HEIGHT, WIDTH), 6) for _ in "pq"])
    return Flow(0 * field if flat else field, landmarks=_samples()[0].load().landmarks)


def shifted_texture(p: float, q: float, *, flat: bool = False) -> tuple[Array, Array]:
    """Two frames that are wider than high. The second is moved through its Fourier transform, which is exact."""
    from scipy.ndimage import fourier_shift, gaussian_filter

    noise = gaussian_filter(np.random.default_rng(0).normal(size=(96, 128)), 2, mode="wrap")
    moved = np.fft.ifft2(fourier_shift(np.fft.fft2(noise), (q, p))).real
    contrast = 0 if flat else 35 / noise.std()
    first, second = ((image * contrast + 128.5).clip(0, 255).astype(np.uint8) for image in (noise, moved))
    return first, second


def labelled_rows(shape: Shape | dict[str, Shape], *, flat: bool = False) -> tuple[Any, Array, Any]:
    """(training rows, labels, test rows) of three unequal classes that overlap. No value is negative."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [20, 15, 10] if isinstance(shape, tuple) and not shape[1:] else [8, 5, 3]))
    if isinstance(shape, tuple):
        train, test = _sides(shape, y, rng, flat=flat)
        return train, y, test
    sides = {name: _sides(own, y, rng, flat=flat) for name, own in shape.items()}
    return {name: own[0] for name, own in sides.items()}, y, {name: own[1] for name, own in sides.items()}


def _sides(shape: Shape, y: Array, rng: np.random.Generator, *, flat: bool) -> tuple[Array, Array]:
    means = rng.random((3, *shape))
    train = means[y] + 2 * rng.random((len(y), *shape))
    # Each test row lies between the classes, where the least change of a model shows in its answers.
    test = np.tensordot(rng.dirichlet([2, 2, 2], len(y) - 3), means, 1) + 2 * rng.random((len(y) - 3, *shape)) + 0.05
    return (np.ones_like(train), np.ones_like(test)) if flat else (train, test)


def subjects_and_domains(rows: int) -> tuple[Array, Array]:
    """The codes of five people, who come from two databases."""
    return np.arange(rows) % 5, np.arange(rows) % 5 % 2


def two_cameras() -> list[Sample]:
    """Two datasets of six people each, of whom three are in both."""
    samples = list(Synthetic(subjects=9, clips=6, frames=5, height=32, width=28).samples())
    parts = {"first": samples[:36], "second": samples[18:]}
    return [
        replace(sample, dataset=name, domain=name, intervals=((1, 3),))
        for name, part in parts.items()
        for sample in part
    ]
