import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT, get_window

from pipeops import models
from pipeops.models.cnn_mamba import repaired
from support.compare import assert_near


def paper_sized(**options):
    sizes = {"n_channels": 6, "n_classes": 5, "sample_rate": 5000, "n_times": 5000}
    return models.create("cnn-mamba", **sizes, **options).eval()


def test_table_1():
    network, rows = paper_sized(), []
    for stage in network.cnn.blocks:
        for block in stage:
            block.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].shape[1:3]))
    with torch.no_grad():
        assert network.features(torch.randn(1, 6, 5000)).shape == (1, 1280 + 64)
    widths = [16, 16, 24, 24, 40, 40, 40, 48, 48, 96, 96, 96]
    assert rows == list(zip(widths, [112, 56, 28, 28, 14, 14, 14, 14, 14, 7, 7, 7], strict=True))
    filters = [conv for conv in network.cnn.modules() if getattr(conv, "groups", 1) > 1]
    assert [conv.groups for conv in filters] == [16, 72, 88, 96, 240, 240, 120, 144, 288, 576, 576]
    assert [conv.kernel_size[0] for conv in filters] == [3] * 3 + [5] * 8


def test_the_spectrogram_is_scipys_in_decibels():
    network, x = paper_sized(mamba=False), 40 * torch.randn(1, 6, 5000, dtype=torch.float64)
    about = (x - x.mean(-1, keepdim=True)).numpy()
    spectra = ShortTimeFFT(get_window("hann", 256), 128, 5000).stft(about, p0=1, p1=39)
    found = network.spectrogram(*network.preprocess(x + 1000))
    assert found.numpy() == pytest.approx(20 * np.log10(np.abs(spectra[:, :, 1:])), abs=1e-4)


@given(
    st.lists(st.tuples(st.integers(0, 90), st.integers(8, 30)), max_size=3),
    st.sets(st.integers(0, 99)),
)
def test_repair_draws_lines_through_dropouts_and_non_finite_samples(dropouts, broken):
    x = torch.randn(100, dtype=torch.float64) + 5
    for start, length in dropouts:
        x[start : start + length] = 0
    x[list(broken)] = torch.tensor([np.nan, np.inf] * 50).double()[: len(broken)]
    good = np.flatnonzero(x.isfinite() & (x != 0))
    wanted = np.interp(np.arange(100), good, x[good]) if len(good) else np.zeros(100)
    assert repaired(x).numpy() == pytest.approx(wanted)


@pytest.mark.parametrize("start", range(16))
def test_the_shortest_dropout_is_repaired_wherever_it_lies(start):
    x = torch.ones(23)
    x[start : start + 8] = 0
    assert repaired(x).eq(1).all()


def test_repair_leaves_impacts_and_chance_zeros():
    x = torch.tensor([1.0, 900, -1, 0, 0, 0, 0, 0, 0, 0, 2, 0])
    assert repaired(x).equal(x)


@pytest.mark.parametrize(
    ("options", "width"), [({"mamba": False}, 1280), ({"cnn": False}, 64), ({}, 1344)]
)
def test_table_2s_ablations_have_no_margin(options, width):
    network = paper_sized(cosface=False, frame=100, image_size=32, **options)
    features = network.features(torch.randn(2, 6, 5000))
    logits = network.classify(features)
    assert features.shape == (2, width)
    assert network.with_margin(logits, torch.tensor([0, 1])).equal(logits)


def test_the_margin_is_for_the_loss_alone():
    network = paper_sized(cnn=False, frame=100)
    logits = network(torch.randn(1, 6, 5000))
    lowered = logits - network.with_margin(logits, torch.tensor([2]))
    assert_near(lowered, torch.tensor([[0, 0, 30 * 0.35, 0, 0]]), 1e-6)
