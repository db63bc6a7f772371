import datetime

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter

from pipeops import models
from pipeops.models.transformer_lstm.features import time_encodings
from support.compare import assert_near

NAMES = ["Temp", "CH4", "Alarm", "Next door"]
ROLES = {"temperature": "temp", "methane": "CH4", "alarm": 3, "neighbour": "Next door"}


def small(name="tlpn", **options):
    sizes = {"n_channels": 4, "n_classes": 2, "sample_rate": 1 / 3600, "n_times": 5}
    return models.create(name, channel_names=NAMES, **{**sizes, **options})


def stamp(*parts):
    return int(datetime.datetime(*parts, tzinfo=datetime.UTC).timestamp())


def steady(length=40, temperature=10):
    """Methane goes 1, 3, 1, 3: a mean of 2 and a deviation of 1."""
    log = np.tile(np.float32([[temperature], [1], [0], [7]]), length)
    log[1, 1::2] = 3
    return log


def cleaner(**options):
    fitted = small(**{**ROLES, "smoothing_window": 1, **options}).cleaner
    fitted.fit([(steady(), stamp(2021, 1, 5)), (steady(20, 30), stamp(2021, 7, 5))])
    return fitted


def test_window_statistics_by_hand():
    x = torch.tensor([[1.0, 4, 2, 8, 5], [0, 2, 1, 0, 3]])[None, [0, 0, 1, 0]]
    found = small(alarm="alarm").statistics(x)[0]
    assert found[0].tolist() == pytest.approx([4, 6, 1, 8, 3.5, 1.2, 0.25])
    assert found[2].tolist() == pytest.approx([3, 0.6, 3, 0, 0, 0, 0])


def test_time_encodings_turn_once_a_day_and_once_a_week():
    found = time_encodings(torch.tensor([stamp(2021, 3, 1)]), 43, 1 / 3600)[0]  # a Monday
    assert found[0].tolist() == pytest.approx([0, 1, 0, 1])
    assert found[6, :2].tolist() == pytest.approx([1, 0])
    assert found[42].tolist() == pytest.approx([-1, 0, 1, 0])


def test_inputs_are_z_scores_by_the_training_windows():
    network, x = small(clock=False).eval(), 50 + 3 * torch.randn(30, 4, 5)
    network.prepare(x.split(7))
    steps = network.steps(x, None).flatten(0, 1)
    assert_near(steps.mean(0), torch.zeros(32), 1e-4, floor=1)
    assert_near(steps.std(0, correction=0), torch.ones(32), 1e-4)


def test_only_the_papers_recipe_reads_the_clock():
    x, noon = torch.randn(1, 4, 5), torch.tensor([stamp(2021, 3, 1, 12)])
    paper, default = (
        small(**models.recipe("tlpn", each).options).eval() for each in ("paper", "default")
    )
    assert not paper(x, noon).equal(paper(x, noon + 3600))
    assert default(x, noon).equal(default(x))
    with pytest.raises(ValueError, match="clock=false"):
        paper(x)


def test_the_lstm_reads_the_log_in_tlpn_and_the_transformer_in_tlcn():
    for name, cascaded in (("tlpn", False), ("tlcn", True)):
        network, seen = small(name, clock=False), {}
        network.transformer.register_forward_hook(
            lambda _, given, made, seen=seen: seen.update(raw=given[0], attended=made)
        )
        network.recurrent.register_forward_pre_hook(
            lambda _, given, seen=seen: seen.update(lstm=given[0])
        )
        network(torch.randn(2, 4, 5))
        assert seen["lstm"] is seen["attended" if cascaded else "raw"]


@pytest.mark.parametrize(
    ("baseline", "kind"), [("transformer", "MultiheadAttention"), ("lstm", "LSTM"), ("rnn", "RNN")]
)
def test_a_baseline_has_one_branch(baseline, kind):
    network = small(baseline=baseline, clock=False)
    kinds = {type(each).__name__ for each in network.modules()}
    assert kinds & {"MultiheadAttention", "LSTM", "RNN", "GatedFusion"} == {kind}
    assert network(torch.randn(3, 4, 5)).shape == (3, 2)


def test_without_roles_only_gaps_are_filled():
    log = steady(temperature=90)
    log[1, 4], log[3, 9] = -5, np.nan
    cleaned, changes = small().cleaner.clean(log, None)
    assert changes == {"missing values interpolated": 1}
    assert np.array_equal(cleaned, np.nan_to_num(log, nan=7))


def test_an_impossible_temperature_becomes_its_months_median_unless_there_is_an_alarm():
    log = steady()
    log[0, [3, 5, 7, 30]], log[2, 5] = (-21, 85, 50, 51), 1
    cleaned, changes = cleaner().clean(log, stamp(2022, 7, 31))
    # July's median, two that are kept, and the overall median for August, which training lacked.
    assert cleaned[0, [3, 5, 7, 30]].tolist() == [30, 85, 50, 10]
    assert changes == {"temperatures out of range replaced": 2}
    with pytest.raises(ValueError, match="all would be replaced"):
        small(temperature=1).cleaner.fit([(steady(temperature=75), None)])


def test_methane_glitches_go_but_alarms_and_lasting_rises_stay():
    log = steady()
    log[1, [4, 10, 16]], log[1, 25:31], log[2, 16] = (-1, 9, 9), 9, 2
    cleaned, changes = cleaner().clean(log, None)
    assert cleaned[1, [4, 10, 16]].tolist() == [3, 2, 9]
    assert (cleaned[1, 25:31] == 9).all()
    assert changes["negative methane removed"] == changes["methane outliers replaced"] == 1


def test_a_long_gap_is_filled_from_the_neighbour_only_during_an_alarm():
    log = steady()
    log[1, 10:25], log[2, 20:30] = np.nan, 1
    cleaned, changes = cleaner().clean(log, None)
    assert np.array_equal(cleaned[1, 10:25], [np.nan] * 10 + [7] * 5, equal_nan=True)
    assert changes == {"methane taken from the neighbour": 5}
    assert np.isnan(cleaner(neighbour=None).clean(log, None)[0][1, 10:25]).all()


def test_smoothing_spares_the_alarm():
    log = steady()
    log[0], log[2, ::3] = np.random.default_rng(0).normal(10, 1, 40), 1
    averaged = cleaner(smoothing_window=5).clean(log, None)[0]
    assert averaged[1, 2:6].tolist() == pytest.approx([1.8, 2.2, 1.8, 2.2])
    assert np.array_equal(averaged[2:], log[2:])
    fitted = cleaner(smoothing_window=7, smoothing_order=2).clean(log, None)[0]
    assert fitted[0, 3:-3] == pytest.approx(savgol_filter(log[0], 7, 2)[3:-3], rel=1e-5)


@given(st.integers(0, 1000), st.integers(0, 110))
def test_a_piece_with_its_reach_is_cleaned_as_in_the_whole_log(seed, first):
    random, fitted = np.random.default_rng(seed), cleaner(smoothing_window=5)
    log = np.float32(random.normal([[20], [2], [0], [2]], [[20], [2], [1], [1]], (4, 200)))
    for at in random.integers(200, size=40):
        log[random.integers(4), at : at + random.integers(1, 13)] = np.nan
    start, reach = stamp(2021, 6, 27), fitted.reach
    piece = fitted.clean(log[:, first : first + 2 * reach + 20], start + 3600 * first)[0]
    whole = fitted.clean(log, start)[0][:, first + reach : first + reach + 20]
    assert piece[:, reach:-reach] == pytest.approx(whole, abs=1e-5, nan_ok=True)


def test_the_methane_threshold_marks_windows_without_an_event():
    windows = np.stack([steady(5), steady(5) / 2])
    assert cleaner(methane_threshold=3).below_threshold(windows).tolist() == [False, True]
    assert not cleaner().below_threshold(windows).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methane": "gas"}, "'gas'.*'CH4'"),
        ({"methane": 5}, "at most 4"),
        ({"methane": 2, "alarm": "ch4"}, "same channel"),
        ({"neighbour": 4}, "name those channels"),
        ({"methane_threshold": 1}, "needs a methane channel"),
        ({"n_times": 48_000}, "too long"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options)
