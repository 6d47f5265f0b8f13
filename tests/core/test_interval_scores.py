"""Matching, F1 and STRS against slow references, and their intervals and tests against simulation."""

import pickle
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score

from merbench import InputError, Interval
from merbench.core.data.intervals import as_json, as_text, from_json, from_text, in_order
from merbench.core.evaluation.differences import differences
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.core.targets.matching import matches

KINDS, CLASSES = ("micro", "macro"), ("a", "b", "c")


def intervals(kinds=("",), labels=None):
    one = st.builds(
        lambda onset, length, kind, label: Interval(onset, onset + length, kind=kind, label=label),
        st.integers(-2, 12),
        st.integers(0, 8),
        st.sampled_from(kinds),
        st.just("") if labels is None else labels,
    )
    return st.lists(one, max_size=4)


def is_hit(true, spotted):
    a, b = (set(range(own.onset, own.offset + 1)) for own in (true, spotted))
    return true.kind == spotted.kind and 2 * len(a & b) >= len(a | b)


def most_hits(true, spotted):
    padded = [*spotted, *[None] * len(true)]
    orders = permutations(padded, len(true))
    return max(sum(own is not None and is_hit(event, own) for event, own in zip(true, order)) for order in orders)  # noqa: B905


def pooled(target, videos):
    return target.pooled(*(np.array([as_text(video[side]) for video in videos]) for side in (0, 1)))


@given(st.lists(st.tuples(intervals(KINDS), intervals(KINDS)), min_size=1, max_size=3))
def test_f1_pools_the_most_hits_that_one_to_one_matching_allows(videos):
    scores, totals = pooled(Intervals(kinds=KINDS), videos), np.zeros(2)
    for kind in KINDS:
        sides = [[[own for own in side if own.kind == kind] for side in video] for video in videos]
        hits, size = sum(most_hits(*video) for video in sides), sum(len(a) + len(b) for a, b in sides)
        assert scores[f"{kind}_f1"] == pytest.approx(2 * hits / max(size, 1))
        totals += hits, size
    assert (scores["tp"], scores["f1"]) == (totals[0], pytest.approx(2 * totals[0] / max(totals[1], 1)))


def test_the_closest_pair_gives_way_where_that_makes_two():
    true, spotted = [Interval(0, 9), Interval(3, 12)], [Interval(1, 10), Interval(-3, 6)]
    assert matches(true, spotted, 0.5) == [(0, 1), (1, 0)]
    assert matches(true, spotted[:1], 0.5) == [(0, 0)]


@given(st.lists(st.tuples(st.sampled_from([*CLASSES, ""]), st.sampled_from([*CLASSES, "d"]), st.booleans())))
def test_strs_is_the_f1_of_spotting_times_that_of_the_mean_precision_and_recall(events):
    true = [Interval(20 * i, 20 * i + 9, label=label) for i, (label, _, _) in enumerate(events)]
    spotted = [Interval(20 * i + 8 * missed, 20 * i + 9, label=label) for i, (_, label, missed) in enumerate(events)]
    hits = [(label, guess) for label, guess, missed in events if not missed]
    analysis = 0.0
    if analysed := [pair for pair in hits if pair[0]]:
        options = {"labels": CLASSES, "average": "macro", "zero_division": 0}
        p, r = (score(*zip(*analysed, strict=True), **options) for score in (precision_score, recall_score))
        analysis = 2 * p * r / (p + r) if p + r else 0.0
    scores = pooled(NamedIntervals(classes=CLASSES), [(true, spotted)])
    assert scores["strs"] == pytest.approx(len(hits) / max(len(events), 1) * analysis)


@given(intervals(("", *KINDS), st.text(max_size=6)))
def test_intervals_survive_both_texts_and_a_pickle(listed):
    assert repr(from_text(as_text(listed))) == repr(in_order(listed))
    listed = [own.replace(apex=np.int64(0), strength=np.float32(0), scores={"a": 0.5}) for own in listed]
    for copies in (from_json(as_json(listed)), pickle.loads(pickle.dumps(listed))):
        assert [(own, vars(own)) for own in copies] == [(own, vars(own)) for own in listed]


def test_an_interval_without_a_kind_gets_one_and_another_kind_is_not_scored():
    spotted = [Interval(0, 15), Interval(20, 36), Interval(40, 42, kind="macro")]
    kinds = [[own.kind for own in Intervals(kinds=k).scored_intervals(spotted, 29.97)] for k in (KINDS, ("micro",), ())]
    assert kinds == [["micro", "macro", "macro"], ["micro", "micro"], ["", "", "macro"]]
    with pytest.raises(InputError, match="only some events"):
        Intervals().for_events([*spotted, Interval(0, 1, kind="micro")])


def test_a_gap_in_f1_has_the_p_value_of_swapping_whole_subjects():
    rng = np.random.default_rng(0)
    events = rng.integers(2, 9, 10)
    a, b = (
        np.column_stack([hits := rng.binomial(events, rate), events, hits + rng.poisson(3, 10)]) for rate in (0.6, 0.4)
    )

    def gap(swapped):
        first, second = (np.where(np.array(swapped)[:, None], *sides).sum(axis=0) for sides in ((b, a), (a, b)))
        return abs(2 * first[0] / first[1:].sum() - 2 * second[0] / second[1:].sum())

    exact = np.mean([gap(swapped) >= gap([0] * 10) - 1e-12 for swapped in product((0, 1), repeat=10)])
    tallies = [Tally(own[:, None, :, None].astype(float), target=Intervals()) for own in (a, b)]
    assert 0.01 < exact < 0.5
    assert differences(tallies).to_leader[1] == pytest.approx(exact, abs=0.01)
