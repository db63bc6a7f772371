"""The selective scan, and Mamba's whole layer, as `jax.lax.scan` under `jit`."""

from functools import partial

import jax
import jax.numpy as jnp
import torch

from harness.timing import fastest_of

jax.config.update("jax_enable_x64", True)  # Otherwise float64 inputs would be narrowed.

_UNROLLS = (1, 4)


def as_jax(tensor):
    return jnp.from_dlpack(tensor.detach().contiguous(), copy=True)


def as_torch(array):
    return torch.from_dlpack(array.block_until_ready())


def scan(u, delta, A, B, C, D, *, unroll):
    """Scans `(time, batch, channels)`. `A` is `(states, channels)`, so channels are always last."""
    wide = jnp.promote_types(u.dtype, jnp.float32)

    def step(state, inputs):
        u_t, delta_t, B_t, C_t = (value.astype(wide) for value in inputs)
        state = jnp.exp(delta_t[:, None] * A) * state + (delta_t * u_t)[:, None] * B_t[:, :, None]
        return state, ((state * C_t[:, :, None]).sum(1) + D * u_t).astype(u.dtype)

    start = jnp.zeros((u.shape[1], *A.shape), wide)
    # For backward, computing a step's values again is faster than keeping them.
    return jax.lax.scan(
        jax.checkpoint(step, prevent_cse=False), start, (u, delta, B, C), unroll=unroll
    )[1]


def _with_backward(function):
    """Returns a function that gives the output, and then each input's gradient, as `bound` does."""

    def forward_and_backward(*inputs):
        output, pull_back = jax.vjp(function, *inputs)
        return output, *pull_back(output)

    return forward_and_backward


def _fastest(function, inputs, backward):
    """Returns the call of `function` under `jit`, with the unrolling that makes it fastest."""

    def unrolled(unroll):
        variant = partial(function, unroll=unroll)
        compiled = jax.jit(_with_backward(variant) if backward else variant)
        return lambda: jax.block_until_ready(compiled(*inputs))

    return fastest_of([unrolled(unroll) for unroll in _UNROLLS])


def scan_call(u, delta, A, B, C, D):
    """Returns the call for `selective_scan`'s inputs, which are first put in JAX's best order."""
    backward = u.requires_grad
    inputs = [
        as_jax(tensor.permute(2, 0, 1) if tensor.ndim == 3 else tensor.t())
        for tensor in (u, delta, A, B, C, D)
    ]
    run = _fastest(scan, inputs, backward)

    def in_our_order(array):
        return as_torch(array).permute(1, 2, 0) if array.ndim == 3 else as_torch(array).t()

    if backward:
        return lambda: tuple(map(in_our_order, run()))
    return lambda: in_our_order(run())


def mamba(x, weights, *, unroll):
    """Mamba's layer on `(batch, time, d_model)`, with the weights of its state dict."""
    length, states = x.shape[1], weights["A_log"].shape[1]
    inner, gate = jnp.split(x.swapaxes(0, 1) @ weights["in_proj.weight"].T, 2, -1)
    taps = weights["conv1d.weight"][:, 0].T
    padded = jnp.pad(inner, ((len(taps) - 1, 0), (0, 0), (0, 0)))
    convolved = sum(padded[lag : lag + length] * taps[lag] for lag in range(len(taps)))
    u = jax.nn.silu(convolved + weights["conv1d.bias"])
    rank = weights["dt_proj.weight"].shape[1]
    step, B, C = jnp.split(u @ weights["x_proj.weight"].T, [rank, rank + states], -1)
    delta = jax.nn.softplus(step @ weights["dt_proj.weight"].T + weights["dt_proj.bias"])
    y = scan(u, delta, -jnp.exp(weights["A_log"].T), B, C, weights["D"], unroll=unroll)
    return ((y * jax.nn.silu(gate)) @ weights["out_proj.weight"].T).swapaxes(0, 1)


def mamba_call(layer, x):
    weights = {name: as_jax(tensor) for name, tensor in layer.state_dict().items()}
    run = _fastest(mamba, [as_jax(x), weights], x.requires_grad)
    if x.requires_grad:
        return lambda: tuple(map(as_torch, run()[:2]))
    return lambda: as_torch(run())


@jax.jit
def _scan_batch_first(u, delta, A, B, C, D):
    u, delta, B, C = (array.swapaxes(0, 1) for array in (u, delta, B, C))
    return scan(u, delta, A.T, B, C, D, unroll=1).swapaxes(0, 1)


@jax.jit
def _scan_and_pull_back(*inputs):
    return jax.vjp(_scan_batch_first, *inputs)


@jax.jit
def _pulled_back(pull_back, gradient):
    return pull_back(gradient)


class _ScanInTorch(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *inputs):
        output, ctx.pull_back = _scan_and_pull_back(*map(as_jax, inputs))
        return as_torch(output)

    @staticmethod
    def backward(ctx, gradient):
        return tuple(map(as_torch, _pulled_back(ctx.pull_back, as_jax(gradient))))


def scan_in_torch(*inputs):
    """Scans torch's `(batch, time, channels)` tensors inside a torch layer, with gradients."""
    if torch.is_grad_enabled():
        return _ScanInTorch.apply(*inputs)
    return as_torch(_scan_batch_first(*map(as_jax, inputs)))
