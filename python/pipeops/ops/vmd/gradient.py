"""The gradient of the sweeps that ran, by replaying them from checkpoints.

The adjoint is written out, because neither autograd nor torch.func works reliably inside an op.
"""

import math

import torch
from torch import Tensor

from pipeops.ops.vmd import cosine
from pipeops.ops.vmd.checks import Settings
from pipeops.ops.vmd.sweep import State, gains, moving, only_where, scaled, start, sweep


def _reverse_sweep(
    grad: State, old_centres: Tensor, new: State, nu: Tensor, settings: Settings
) -> State:
    """From the gradient for a sweep's result to the gradient for the state before it."""
    residual, half_dual = grad.residual, grad.half_dual
    if settings.tau:
        step = -settings.tau / 2 * (half_dual - residual)
        residual, half_dual = residual + step, half_dual + step
    energy = new.modes.square().sum(2)
    moves = moving(energy, settings)
    pull = torch.where(moves, 2 * grad.centres / energy, 0)
    given = torch.addcmul(grad.modes, pull[..., None] * (nu - new.centres[..., None]), new.modes)
    gain = gains(old_centres, nu, settings)
    modes = torch.empty_like(given)
    # With t = residual + mode, an update is mode = t * gain and residual = t - mode.
    for k in reversed(range(modes.shape[1])):
        residual = torch.addcmul(residual, given[:, k].sub_(residual), gain[:, k], out=modes[:, k])
    through_gain = (
        2 * settings.alpha * (given * new.modes * gain * (nu - old_centres[..., None])).sum(2)
    )
    return State(residual, half_dual, modes, through_gain + torch.where(moves, 0, grad.centres))


def gradient(
    signals: Tensor,
    iterations: Tensor,
    grad_modes: Tensor,
    grad_centres: Tensor,
    settings: Settings,
) -> Tensor:
    """Memory grows with the square root of the number of sweeps."""
    length, total = signals.shape[1], max(int(iterations.max()), 1)
    nu = torch.arange(length, device=signals.device, dtype=signals.dtype) / (2 * length)
    unit, peak = scaled(signals)
    span = math.isqrt(total)
    state = start(cosine.transform(unit.nan_to_num()), settings)
    checkpoints = []
    for number in range(total):
        if number % span == 0:
            checkpoints.append((number, state))
        state = sweep(state, nu, settings, number < iterations)
    # The transform and its inverse are each other's adjoints, but for these weights.
    weights = torch.where(nu > 0, 2 * length, length).to(nu.dtype)
    rows = torch.arange(len(signals), device=signals.device)[:, None]
    places = state.centres.argsort(dim=1, stable=True).argsort(dim=1)
    zeros = torch.zeros_like(state.residual)
    # The modes' scale cancels that of the input; the centres have none.
    grad = State(
        zeros,
        zeros,
        cosine.transform(grad_modes.nan_to_num(0, 0, 0))[rows, places] * weights,
        grad_centres[rows, places] / peak,
    )
    while checkpoints:
        first, state = checkpoints.pop()
        numbers = range(first, min(first + span, total))
        states = [state]
        for number in numbers:
            states.append(sweep(states[-1], nu, settings, number < iterations))
        for number in reversed(numbers):
            new = states.pop()
            grad = only_where(
                number < iterations,
                _reverse_sweep(grad, states[-1].centres, new, nu, settings),
                grad,
            )
    # As in the forward pass, NaN goes round the FFTs.
    poison = 0 * (peak + grad_modes.sum((1, 2))[:, None] + grad.residual.sum(1, keepdim=True))
    return cosine.inverse(grad.residual.nan_to_num() / weights) + poison
