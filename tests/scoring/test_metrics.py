import numpy as np
import pytest
from llreval.quick_eval import tarnon_2_eer
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from lid.scoring.bootstrap import interval, p_value, resample
from lid.scoring.detection import Tradeoff, detection_ratios
from lid.scoring.metrics import confusion, measure
from lid.scoring.significance import significance
from lid.scoring.trials import OUT_OF_SET, Trials


def random_trials(seed):
    """Unequal classes, tied scores, flat rows, out-of-set clips and a language without clips."""
    rng = np.random.default_rng(seed)
    truth = rng.choice([OUT_OF_SET, 0, 1, 3, 4], 80, p=[0.2, 0.4, 0.2, 0.1, 0.1])
    scores = np.round(2 * rng.normal(size=(80, 6)) + 3 * np.eye(6)[truth], seed % 3)
    scores[:4] = 0
    return Trials(scores[:, :5], truth, scores[:, 5])


def plain_ratios(trials, outside=0.0):
    count = trials.scores.shape[1]
    scores = np.column_stack([trials.scores, trials.other])
    priors = np.column_stack([(1 - np.eye(count)) * (0.5 - outside) / (count - 1), [outside] * 5])
    return trials.scores - np.column_stack([logsumexp(scores, 1, 2 * row) for row in priors])


def plain_cost(accepted, truth, miss, false, outside=0.0):
    present = sorted(set(truth) - {OUT_OF_SET})
    return 100 * np.mean(
        [
            miss * (1 - accepted[truth == target, target].mean())
            + false * np.mean([accepted[truth == j, target].mean() for j in present if j != target])
            + outside * accepted[truth == OUT_OF_SET, target].mean()
            for target in present
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_costs_follow_the_formulas_of_the_evaluation_plans(seed):
    trials = random_trials(seed)
    ratios, truth = plain_ratios(trials), trials.truth

    figures = measure(trials)

    primary = [plain_cost(ratios > np.log(odds) + 1e-9, truth, 1, odds) for odds in (1, 9)]
    assert figures["cavg"] == pytest.approx(plain_cost(ratios > 1e-9, truth, 0.5, 0.5))
    assert figures["cprimary"] == pytest.approx(np.mean(primary))
    open_accepted = plain_ratios(trials, 0.2) > 1e-9
    assert figures["open_cavg"] == pytest.approx(plain_cost(open_accepted, truth, 0.5, 0.3, 0.2))
    thresholds = np.unique(ratios[trials.known].round(8)) + 1e-7
    best = min(plain_cost(ratios > threshold, truth, 0.5, 0.5) for threshold in thresholds)
    assert figures["min_cavg"] == pytest.approx(best)
    assert 100 * trials.tradeoff.costs[trials.tradeoff.actual] == pytest.approx(figures["cavg"])


@pytest.mark.parametrize("seed", range(6))
def test_the_equal_error_rate_agrees_with_llreval(seed):
    trials = random_trials(seed)
    ratios = plain_ratios(trials)[trials.known][:, [0, 1, 3, 4]].round(9)
    is_target = trials.truth[trials.known, None] == [0, 1, 3, 4]

    expected = tarnon_2_eer(ratios[is_target], ratios[~is_target])

    assert measure(trials)["eer"] == pytest.approx(100 * expected, abs=1e-4)


def test_unit_gaussians_two_apart_have_the_known_equal_error_rate():
    truth = np.arange(40000) % 2
    ratios = np.random.default_rng(0).normal(size=(40000, 2)) + 2 * np.eye(2)[truth]

    rate = Tradeoff.sweep(ratios, truth, np.ones(40000)).equal_error_rate()

    assert rate == pytest.approx(0.1587, abs=0.003)


def test_one_mistake_among_six_clips_by_hand():
    trials = Trials(900.0 * np.eye(3)[[0, 1, 1, 1, 2, 2]], np.array([0, 0, 1, 1, 2, 2]))

    figures = measure(trials)

    assert figures["cavg"] == pytest.approx(12.5)
    assert_allclose([figures["error"], figures["calibration_error"]], 100 / 6)
    assert figures["cllr"] == pytest.approx(900 / np.log(2) / 6)
    assert confusion(trials).tolist() == [[1, 1, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0]]


def test_flat_rows_are_errors_and_are_rejected():
    figures = measure(Trials(np.full((8, 4), -np.log(4)), np.arange(8) % 4))

    expected = {"error": 100, "cavg": 50, "min_cavg": 50, "cprimary": 100, "cllr": 2, "eer": 50}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_a_perfect_system_costs_nothing():
    figures = measure(Trials(50.0 * np.eye(3), np.arange(3)))

    assert_allclose(list(figures.values()), 0, atol=1e-9)


@pytest.mark.parametrize(("other", "cost"), [(9.0, 77), (-9.0, 23)])
def test_the_challenge_cost_of_always_and_never_answering_other(other, cost):
    trials = Trials(np.eye(3)[[0, 1, 2, 2]], np.array([0, 1, 2, OUT_OF_SET]), np.full(4, other))

    assert measure(trials)["open_cost"] == pytest.approx(cost)


def test_one_language_has_an_error_rate_but_no_detection_cost():
    figures = measure(Trials(np.eye(3), np.zeros(3, int)))

    assert figures["error"] == pytest.approx(200 / 3)
    assert "cavg" not in figures


def test_ratios_stay_exact_far_from_zero():
    assert_allclose(detection_ratios(np.array([[5000.0, 2000.0]])), [[3000, -3000]])


def test_intervals_count_speakers_not_clips():
    speakers = np.repeat(np.arange(100), 20)
    truth = speakers % 2
    trials = Trials(np.eye(2)[np.where(speakers < 30, 1 - truth, truth)], truth)

    by_speaker = interval(resample(trials, speakers, 0).figures["error"])
    by_clip = interval(resample(trials, np.arange(2000), 0).figures["error"])

    for found, count in (by_speaker, 100), (by_clip, 2000):
        margin = 196 * np.sqrt(0.3 * 0.7 / count)
        assert_allclose(found, [30 - margin, 30 + margin], atol=0.15 * margin)


def test_the_paired_test_rarely_parts_equal_systems_and_finds_a_small_gain():
    rng = np.random.default_rng(0)
    truth, speakers = np.arange(240) % 3, np.arange(240) % 60

    def compare(gain):
        shared = rng.normal(size=(240, 3)) + np.eye(3)[truth]
        first, second = shared + 0.2 * rng.normal(size=(2, 240, 3))
        systems = first, second + gain * np.eye(3)[truth]
        draws = [resample(Trials(s, truth), speakers, 1).figures["cllr"] for s in systems]
        return p_value(draws[1] - draws[0])

    assert np.mean([compare(0) < 0.05 for _ in range(40)]) <= 0.15
    assert compare(0.15) < 0.01


def test_a_unique_member_is_significant_and_a_copy_is_not():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    first, second = rng.normal(size=(2, 900, 3)) + 1.5 * np.eye(3)[labels]

    copy, _, unique = significance(np.stack([first, first, second]), labels, np.ones(900))

    together, alone = unique.together["cavg"], unique.alone["cavg"]
    assert unique.without["cavg"] == pytest.approx(copy.alone["cavg"], abs=0.2)
    rise = unique.without["cavg"] / together - 1
    assert unique.factor() == pytest.approx(100 * rise / alone)
    assert abs(copy.factor()) < 0.2 < 2 < unique.factor()
