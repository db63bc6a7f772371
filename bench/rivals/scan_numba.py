"""The selective scan and its gradient as Numba loops over `(batch, time, channels)`."""

import math
from functools import cache

import numba
import numpy as np
import torch

_COMPILER_OPTIONS = {"fastmath": True, "error_model": "numpy"}


@cache
def _exponential(real):
    """Returns e^x for x <= 0 as arithmetic that LLVM can vectorise, which `math.exp` is not."""
    integer, mantissa_bits, bias, degree = {
        np.float32: (np.int32, 23, 127, 6),
        np.float64: (np.int64, 52, 1023, 12),
    }[real]
    # These are the terms of Taylor's series for 2^f, highest power first.
    terms = tuple(real(math.log(2) ** n / math.factorial(n)) for n in range(degree, -1, -1))
    log2_e, least_power = real(math.log2(math.e)), real(1 - bias)

    @numba.njit(**_COMPILER_OPTIONS)
    def exp(x):
        power = max(x * log2_e, least_power)
        whole = np.rint(power)
        series = real(0)
        for index in range(degree + 1):
            series = series * (power - whole) + terms[index]
        return series * integer((integer(whole) + bias) << mantissa_bits).view(real)

    return exp


@numba.njit
def _share(task, parts, channels):
    """Returns a task's row of the batch, its part of that row, and its range of channels."""
    row, part = np.int64(task) // parts, np.int64(task) % parts
    return row, part, part * channels // parts, (part + 1) * channels // parts


@cache
def _forward_kernel(real):
    exp = _exponential(real)

    @numba.njit(parallel=True, **_COMPILER_OPTIONS)
    def forward(u, delta, A, B, C, D, y, parts):
        for task in numba.prange(len(u) * parts):
            row, _, start, stop = _share(task, parts, len(D))
            rates, skip = A[:, start:stop].copy(), D[start:stop]
            state = np.zeros_like(rates)
            for t in range(u.shape[1]):
                x, dt, out = u[row, t, start:stop], delta[row, t, start:stop], y[row, t, start:stop]
                for d in range(len(x)):
                    out[d] = skip[d] * x[d]
                for n in range(len(state)):
                    B_n, C_n = B[row, t, n], C[row, t, n]
                    for d in range(len(x)):
                        state[n, d] = exp(dt[d] * rates[n, d]) * state[n, d] + dt[d] * x[d] * B_n
                        out[d] += C_n * state[n, d]

    return forward


@cache
def _backward_kernel(real):
    """Returns a kernel that replays the scan, keeps every state, and runs back through them."""
    exp = _exponential(real)

    @numba.njit(parallel=True, **_COMPILER_OPTIONS)
    def backward(u, delta, A, B, C, D, grad_y, grad_u, grad_delta, grad_A, grad_B, grad_C, parts):
        for task in numba.prange(len(u) * parts):
            row, part, start, stop = _share(task, parts, len(D))
            rates, skip = A[:, start:stop].copy(), D[start:stop]
            states = np.empty((u.shape[1] + 1, len(rates), len(skip)), real)
            states[0] = 0
            for t in range(u.shape[1]):
                x, dt, before, after = (
                    u[row, t, start:stop],
                    delta[row, t, start:stop],
                    states[t],
                    states[t + 1],
                )
                for n in range(len(rates)):
                    B_n = B[row, t, n]
                    for d in range(len(x)):
                        after[n, d] = exp(dt[d] * rates[n, d]) * before[n, d] + dt[d] * x[d] * B_n

            adjoint, grad_rates = np.zeros_like(rates), np.zeros_like(rates)
            for t in range(u.shape[1] - 1, -1, -1):
                x, dt, before, after = (
                    u[row, t, start:stop],
                    delta[row, t, start:stop],
                    states[t],
                    states[t + 1],
                )
                given = grad_y[row, t, start:stop]
                grad_x, grad_dt = grad_u[row, t, start:stop], grad_delta[row, t, start:stop]
                for d in range(len(x)):
                    grad_x[d], grad_dt[d] = skip[d] * given[d], 0
                for n in range(len(rates)):
                    B_n, C_n, sum_B, sum_C = B[row, t, n], C[row, t, n], real(0), real(0)
                    for d in range(len(x)):
                        total = adjoint[n, d] + C_n * given[d]
                        carried = total * exp(dt[d] * rates[n, d])
                        adjoint[n, d] = carried
                        grad_rates[n, d] += carried * before[n, d] * dt[d]
                        grad_dt[d] += carried * before[n, d] * rates[n, d] + total * B_n * x[d]
                        grad_x[d] += total * B_n * dt[d]
                        sum_B += total * dt[d] * x[d]
                        sum_C += given[d] * after[n, d]
                    grad_B[part, row, t, n], grad_C[part, row, t, n] = sum_B, sum_C
            grad_A[row, :, start:stop] = grad_rates

    return backward


def _arrays(*tensors):
    """Returns contiguous NumPy arrays. Half types are widened, since Numba has none."""
    wide = torch.promote_types(tensors[0].dtype, torch.float32)
    return [tensor.detach().to(wide).contiguous().numpy() for tensor in tensors]


def _parts(batch):
    """Returns into how few parts a row's channels can be cut for equal work on each thread."""
    threads = torch.get_num_threads()
    numba.set_num_threads(threads)
    return threads // math.gcd(batch, threads)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx, u, delta, A, B, C, D):
        ctx.arrays = _arrays(u, delta, A.T, B, C, D)
        y = np.empty_like(ctx.arrays[0])
        _forward_kernel(y.dtype.type)(*ctx.arrays, y, _parts(len(u)))
        return torch.from_numpy(y).to(u.dtype)

    @staticmethod
    def backward(ctx, grad_y):
        u, _, A, B, _, _ = ctx.arrays
        parts = _parts(len(u))
        shapes = u.shape, u.shape, (len(u), *A.shape), (parts, *B.shape), (parts, *B.shape)
        grads = [np.empty(shape, u.dtype) for shape in shapes]
        _backward_kernel(u.dtype.type)(*ctx.arrays, *_arrays(grad_y), *grads, parts)
        grad_u, grad_delta, grad_A, grad_B, grad_C = map(torch.from_numpy, grads)
        grad_D = (grad_y * torch.from_numpy(u)).sum((0, 1))
        return grad_u, grad_delta, grad_A.sum(0).T, grad_B.sum(0), grad_C.sum(0), grad_D


def scan(u, delta, A, B, C, D):
    """Takes and returns torch tensors, with gradients."""
    return _Scan.apply(u, delta, A, B, C, D)
