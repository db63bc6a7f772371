"""Other decompositions of `(signals, time)`. Each runs a given number of sweeps.

Those written here use our own method: real sweeps on the cosine spectrum.
"""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import torch
from scipy.fft import dct, idct
from threadpoolctl import threadpool_limits

ALPHA = 2000.0
# With a tolerance of 0, vmdpy and vmdrs-py run to this limit, which they do not let one change.
FIXED_SWEEPS = 499


def uniform_starts(n_modes):
    """Returns the modes' first centres, in cycles a sample."""
    return np.arange(n_modes) / (2 * n_modes)


def _by_package(package, n_modes, sweeps, signal):
    options = {"max_iterations": sweeps + 1} if package == "fast_vmdpy" else {}
    decompose = importlib.import_module(package).VMD
    modes, _, centres = decompose(signal, ALPHA, 0.0, n_modes, 0, 1, 0.0, **options)
    assert abs(len(centres) - sweeps) <= 1, f"it ran {len(centres)} sweeps, not {sweeps}"
    return modes[np.argsort(centres[-1])]


def package_call(package, x, n_modes, sweeps):
    """Returns the call of a VMD package, which takes one signal, in a process on each core."""
    decompose = partial(_by_package, package, n_modes, sweeps)
    signals = x.double().numpy()
    if min(len(signals), torch.get_num_threads()) == 1:
        return lambda: np.stack([decompose(signal) for signal in signals])
    decompose(signals[0, :64])  # The workers then inherit what this imported and compiled.
    # Each worker has one core, so its BLAS must not start threads of its own.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(torch.get_num_threads(), context, threadpool_limits, (1,))
    return lambda: np.stack(list(pool.map(decompose, signals)))


@cache
def _numba_kernel():
    import numba

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def run_sweeps(residuals, modes, centres, nu, constants, sweeps):
        # The constants come in an array of the signals' type, so that float32 is not widened.
        zero, one, alpha = constants[0], constants[1], constants[2]
        for signal in numba.prange(len(residuals)):
            residual = residuals[signal]
            for _ in range(sweeps):
                for k in range(modes.shape[1]):
                    mode, centre = modes[signal, k], centres[signal, k]
                    energy, moment = zero, zero
                    for i in range(len(nu)):
                        rest, distance = residual[i] + mode[i], nu[i] - centre
                        value = rest / (one + alpha * distance * distance)
                        mode[i], residual[i] = value, rest - value
                        energy += value * value
                        moment += value * value * nu[i]
                    centres[signal, k] = moment / energy

    return run_sweeps


def _in_order(spectra, centres):
    """Returns the modes and their centres, by rising frequency."""
    order = np.argsort(centres, 1)
    if (np.diff(order) != 1).any():
        spectra = spectra[np.arange(len(order))[:, None], order]
    modes = idct(spectra, workers=torch.get_num_threads(), overwrite_x=True)
    return torch.from_numpy(modes), torch.from_numpy(np.sort(centres, 1))


def numba_sweeps(x, starts, sweeps):
    """Returns the modes and their centres, from one fused loop with a thread for each signal."""
    import numba

    threads = torch.get_num_threads()
    numba.set_num_threads(threads)
    spectrum = dct(x.numpy(), workers=threads)
    (batch, length), real = spectrum.shape, spectrum.dtype
    spectra = np.zeros((batch, len(starts), length), real)
    centres = np.tile(starts.astype(real), (batch, 1))
    nu = np.arange(length, dtype=real) / (2 * length)
    _numba_kernel()(spectrum, spectra, centres, nu, np.array([0, 1, ALPHA], real), sweeps)
    return _in_order(spectra, centres)


def torch_sweeps(x, starts, sweeps):
    """Returns the modes and their centres, from a loop in plain torch over the whole batch."""
    residual = torch.from_numpy(dct(x.numpy(), workers=torch.get_num_threads()))
    batch, length = residual.shape
    nu = torch.arange(length, dtype=x.dtype) / (2 * length)
    spectra = x.new_zeros(len(starts), batch, length)
    centres = x.new_tensor(starts)[:, None, None].repeat(1, batch, 1)
    one, scratch = x.new_ones(()), torch.empty_like(residual)
    for _ in range(sweeps):
        for mode, centre in zip(spectra, centres, strict=True):
            distance = torch.sub(nu, centre, out=scratch)
            divisor = torch.addcmul(one, distance, distance, value=ALPHA, out=scratch)
            residual -= torch.div(residual.add_(mode), divisor, out=mode)
            power = torch.mul(mode, mode, out=scratch)
            torch.div(power @ nu[:, None], power.sum(1, keepdim=True), out=centre)
    return _in_order(spectra.transpose(0, 1).numpy(), centres[..., 0].T.numpy())
