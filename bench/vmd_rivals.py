"""Other decompositions. Each runs a given number of sweeps, on a signal for each core."""

import importlib
import multiprocessing
from functools import partial

import torch
from scipy.fft import dct, idct

# With a tolerance of 0, vmdpy and vmdrs-py run to this limit, which they do not let one change.
FIXED_SWEEPS = 499


def fast_vmdpy(signal, n_modes, sweeps):
    import fast_vmdpy

    return fast_vmdpy.VMD(signal, 2000, 0.0, n_modes, 0, 1, 0.0, max_iterations=sweeps + 1)[0]


def fixed(package, signal, n_modes, sweeps):
    modes, _, history = importlib.import_module(package).VMD(signal, 2000, 0.0, n_modes, 0, 1, 0.0)
    assert sweeps == FIXED_SWEEPS <= len(history) + 1
    return modes


def on_each_core(decompose, signals, n_modes, sweeps):
    """A call that decomposes one signal, or one in each of several processes at once."""
    decompose = partial(decompose, n_modes=n_modes, sweeps=sweeps)
    if len(signals) == 1:
        return partial(decompose, signals[0])
    decompose(signals[0])  # so that the workers inherit what it compiled
    pool = multiprocessing.get_context("fork").Pool(len(signals))
    return partial(pool.map, decompose, signals, 1)


def torch_sweeps(x, n_modes, sweeps):
    """A batch at once, on the cosine spectrum. For a gradient it is let off the transforms."""
    workers = torch.get_num_threads()
    spectrum = x if x.requires_grad else torch.from_numpy(dct(x.numpy(), workers=workers))
    nu = torch.arange(spectrum.shape[1], dtype=spectrum.dtype) / (2 * spectrum.shape[1])
    residual, modes = spectrum, [0] * n_modes
    centres = [k / (2 * n_modes) for k in range(n_modes)]
    for _ in range(sweeps):
        for k in range(n_modes):
            rest = residual + modes[k]
            modes[k] = rest / (1 + 2000 * (nu - centres[k]).square())
            residual, power = rest - modes[k], modes[k].square()
            centres[k] = power @ nu[:, None] / power.sum(1, keepdim=True)
    spectra = torch.stack(modes, 1)
    return spectra if x.requires_grad else idct(spectra.numpy(), workers=workers)
