import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from merbench import Clip, InputError
from merbench.core.targets.matching import matches
from merbench.plugins.dataset.scripted_video import Expression, ScriptedVideo
from merbench.plugins.spotter.mdmd import MDMD, maximal_difference, runs_above


def mean_of_the_highest_third(values):
    return np.mean(sorted(values, reverse=True)[: max(round(len(values) / 3), 1)])


@given(st.integers(0, 999), st.integers(1, 6), st.integers(6, 20), st.integers(6, 20))
def test_the_feature_is_that_of_a_plain_loop(seed, blocks, height, width):
    to_middle, to_end = np.random.default_rng(seed).normal(size=(2, height, width, 2))
    rows, columns, values = height // blocks, width // blocks, []
    for top, left in np.ndindex(blocks, blocks):
        quadrants = [[], [], [], []]
        for y in range(top * rows, (top + 1) * rows):
            for x in range(left * columns, (left + 1) * columns):
                p, q = to_middle[y, x]
                angle = math.degrees(math.atan2(q, p)) % 360
                quadrants[int(angle // 90)].append(math.hypot(p, q) - math.hypot(*to_end[y, x]))
        values.append(mean_of_the_highest_third(max(quadrants, key=len)))
    assert maximal_difference(to_middle, to_end, blocks) == pytest.approx(mean_of_the_highest_third(values))


def test_a_run_keeps_the_numbers_of_its_frames():
    d = np.zeros(60)
    d[20:23] = 1, 3, 1
    (run,) = runs_above(d, 5, 0.01)
    assert (*run, run.apex, run.strength) == (25, 27, 26, 3)
    assert runs_above(d, 5, 0.5) == [(26, 26)]


@pytest.mark.parametrize(("fps", "k", "shortest", "longest"), [(30, [12, 39], 7, 16), (200, [80, 260], 47, 105)])
def test_k_and_the_lengths_of_each_kind_are_those_of_the_baseline(fps, k, shortest, longest):
    spotter = MDMD(expressions="all")
    assert list(spotter.distances(Clip([], fps)).values()) == k
    kinds = []
    for length in (shortest - 1, shortest, longest, longest + 1):
        d = np.pad(np.ones(length), 1000)
        video = {"fps": fps, "micro": d, "macro": d, "micro_k": 200, "macro_k": 200}
        kinds.append([own.kind for own in spotter.intervals(video)])
    assert kinds == [[], ["micro"], ["micro"], ["macro"]]


def test_it_finds_an_expression_on_a_still_head():
    video = ScriptedVideo(80, (Expression(34, 48, "surprise", 3),), sway=0, seed=120)
    found = MDMD(size=48).intervals(video.clip())
    assert len(found) == len(matches(video.intervals(), found, 0.5)) == 1
    assert MDMD(size=32).intervals(video.clip(0, 1)) == []


def test_k_must_fit_the_kinds():
    with pytest.raises(InputError, match=r"two numbers, \[micro, macro\]"):
        MDMD(expressions="all", k=6)
    with pytest.raises(InputError, match="not both"):
        MDMD(k=6, seconds=0.2)
