from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

import pipeops
from harness.answers import check
from harness.calls import bound
from harness.cases import Case, each_of, target_for
from harness.race import Rival
from rivals import cwt

# A band is the sample rate, and the highest and lowest frequencies.
AUDIO = (48_000, 20_000, 100)
EMISSION = (1_000_000, 400_000, 20_000)

# The rivals' filters are cut or wrapped near Nyquist, and fCWT's wavelets wrap round the signal.
_RIVALS_TOLERANCE = 0.1
_LONGEST_FOR_MATRIX = 256


@dataclass(frozen=True)
class Wavelets(Case):
    batch: int
    length: int
    count: int
    band: tuple = AUDIO
    width: int | None = None  # With a width, the case is a scalogram.

    def shape(self):
        sizes = f"{self.batch:,} x {self.length:,} x {self.count}"
        return f"scalogram, {sizes}, to {self.width}" if self.width else f"cwt, {sizes}"

    @property
    def rate(self):
        return self.band[0]

    def signals(self):
        x = torch.randn(self.batch, self.length, dtype=self.dtype)
        return x.requires_grad_(self.backward)

    def frequencies(self):
        return np.geomspace(*self.band[1:], self.count).tolist()

    def transform(self, frequencies):
        function = partial(pipeops.scalogram, width=self.width) if self.width else pipeops.cwt
        return partial(function, frequencies=frequencies, sample_rate=self.rate)


def ours(case):
    return bound(case.transform(case.frequencies()), case.signals())


def _transform(make, case):
    x = case.signals()
    transform = make(x, case.frequencies(), case.rate)
    return bound(cwt.pooled(transform, case.width) if case.width else transform, x)


def _fcwt_scalogram(case):
    x = case.signals()
    return bound(cwt.fcwt_scalogram(x, case.frequencies(), case.rate, case.width), x)


def _rivals(case):
    set_ups = {"torch.fft, cached bank": partial(_transform, cwt.torch_fft, case)}
    if case.dtype != torch.float64 and not case.backward:  # fCWT has neither.
        if case.width:
            set_ups["fCWT, pooled"] = partial(_fcwt_scalogram, case)
        else:
            set_ups["fCWT"] = partial(_transform, partial(cwt.fcwt, tune=not case.first_call), case)
    if case.length <= _LONGEST_FOR_MATRIX:
        set_ups["matrix product"] = partial(_transform, cwt.matrix_product, case)
    rivals = {name: Rival(set_up, _RIVALS_TOLERANCE) for name, set_up in set_ups.items()}
    if case.length <= _LONGEST_FOR_MATRIX and "fCWT" in rivals:
        # On so short a signal, most of its values are wrapped ones, so only its time is compared.
        rivals["fCWT"] = rivals["fCWT"]._replace(tolerance=None)
    # These scale and sample their wavelets in their own ways, so their answers differ.
    packages = {"ptwt": cwt.ptwt}
    if not case.backward:
        packages |= {"PyWavelets": cwt.pywt, "ssqueezepy": cwt.ssqueezepy}
    for name, make in packages.items():
        rivals[name] = Rival(partial(_transform, make, case), tolerance=None)
    return rivals


def _check(case):
    """Checks a few rows of the last signal, since the whole reference would not fit in memory."""
    frequencies = case.frequencies()
    rows = slice(None, None, case.count // 3)

    def some_rows(x):
        is_reference = x.dtype != case.dtype
        if is_reference:
            return case.transform(frequencies[rows])(x[-1])
        return case.transform(frequencies)(x)[-1, rows]

    check(some_rows, case.signals(), tolerance=max(case.tolerance, 1e-3 if case.width else 1e-4))


CWT = Wavelets(1, 61_440, 96, target=target_for(avx2=4.5, avx512=5.5), headline="cwt")
SCALOGRAM = CWT.but(width=160, target=target_for(avx2=30, avx512=40), headline="scalogram")


@each_of(
    CWT,
    CWT.but(length=56_003, count=112),
    SCALOGRAM,
    SCALOGRAM.but(length=56_003, count=112, width=200),
    Wavelets(1024, 100, 16, EMISSION),
    Wavelets(1, 30_011, 96, threads=1),
    Wavelets(3, 12_007, 48, dtype=torch.float64),
    Wavelets(4, 30_011, 40, backward=True),
    Wavelets(1, 500_000, 32, EMISSION, width=224),
    Wavelets(3, 12_007, 48, width=100, dtype=torch.bfloat16),
    Wavelets(4, 30_011, 40, width=100, backward=True),
    Wavelets(1, 101, 8, EMISSION, target=None),
    CWT.but(first_call=True, target=None),
)
def test_wavelets(race, case):
    _check(case)
    race(
        str(case),
        partial(ours, case),
        _rivals(case),
        popular="PyWavelets" if case.headline else None,
        first_call_imports=["fcwt", "ptwt", "ssqueezepy"] if case.first_call else None,
        **case.terms(most_mb=100 if case.width else None),
    )
