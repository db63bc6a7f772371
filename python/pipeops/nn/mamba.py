"""The Mamba block."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pipeops.ops import _checks, causal_conv1d, selective_scan
from pipeops.ops._library import widened
from pipeops.ops.dense import call_dense


class MambaState(NamedTuple):
    """What :meth:`Mamba.stream` carries from one chunk to the next.

    Example:
        >>> y, state = pipeops.nn.Mamba(16).stream(torch.randn(2, 100, 16))
    """

    inputs: Tensor  # (batch, d_conv - 1, d_inner): the convolution's latest inputs
    scan: Tensor  # (batch, d_inner, d_state)


class _CausalConv1d(nn.Conv1d):
    """A depthwise ``Conv1d`` with ``kernel_size - 1`` zeros at both ends, run by our operator."""

    def forward(self, input: Tensor) -> Tensor:
        # The operator pads only the start. Padding (batch, T, dim) keeps the channels last.
        padded = nn.functional.pad(input.mT, (0, 0, 0, self.kernel_size[0] - 1)).mT
        return causal_conv1d(padded, self.weight[:, 0], self.bias)


class Mamba(nn.Module):
    """``(batch, T, d_model)`` to the same, with the arguments and weights of ``mamba_ssm.Mamba``.

    See Gu and Dao (2023), arXiv:2312.00752. ``use_fast_path`` changes nothing, since there is one
    path. :meth:`stream` takes the place of ``inference_params``.

    Example:
        >>> y = pipeops.nn.Mamba(d_model=16)(torch.randn(2, 100, 16))
    """

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: float = 2,
        dt_rank: int | str = "auto",
        dt_min: float = 0.001,
        dt_max: float = 0.1,
        dt_init: str = "random",
        dt_scale: float = 1.0,
        dt_init_floor: float = 1e-4,
        conv_bias: bool = True,
        bias: bool = False,
        use_fast_path: bool = True,
        layer_idx: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ):
        super().__init__()
        self.d_model = _checks.integer("d_model", d_model)
        self.d_state = _checks.integer("d_state", d_state)
        self.d_conv = _checks.integer("d_conv", d_conv)
        self.expand, self.layer_idx = expand, layer_idx
        self.d_inner = inner = _checks.integer(
            "expand * d_model", int(_checks.positive("expand", expand) * d_model)
        )
        self.dt_rank = (
            math.ceil(d_model / 16) if dt_rank == "auto" else _checks.integer("dt_rank", dt_rank)
        )
        _checks.choice("dt_init", dt_init, ("random", "constant"))
        _checks.between("dt_max", dt_max, _checks.positive("dt_min", dt_min), math.inf)
        factory: dict[str, Any] = {"device": device, "dtype": dtype}
        # Random numbers are drawn in mamba_ssm's order, so that one seed gives the same weights.
        self.in_proj = nn.Linear(d_model, 2 * inner, bias, **factory)
        self.conv1d = _CausalConv1d(
            inner, inner, d_conv, padding=d_conv - 1, groups=inner, bias=conv_bias, **factory
        )
        self.x_proj = nn.Linear(inner, self.dt_rank + 2 * d_state, False, **factory)
        self.dt_proj = nn.Linear(self.dt_rank, inner, **factory)
        bound = dt_scale * self.dt_rank**-0.5
        if dt_init == "random":
            nn.init.uniform_(self.dt_proj.weight, -bound, bound)
        else:
            nn.init.constant_(self.dt_proj.weight, bound)
        # Step sizes start log-uniform between the limits, so the bias is their inverse softplus.
        low, high = math.log(dt_min), math.log(dt_max)
        steps = (low + (high - low) * torch.rand(inner, **factory)).exp().clamp(min=dt_init_floor)
        self.dt_proj.bias.detach().copy_(steps + (-(-steps).expm1()).log())
        rates = torch.arange(1, d_state + 1, dtype=torch.float32, device=device)
        self.A_log = nn.Parameter(rates.log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner, device=device))
        self.out_proj = nn.Linear(inner, d_model, bias, **factory)
        # Training code written for mamba_ssm looks for these attributes.
        vars(self.dt_proj.bias)["_no_reinit"] = True
        for parameter in (self.A_log, self.D):
            vars(parameter)["_no_weight_decay"] = True

    def forward(self, hidden_states: Tensor, inference_params: None = None) -> Tensor:
        if inference_params is not None:
            raise NotImplementedError(
                "inference_params is not supported; use y, state = layer.stream(x, state)"
            )
        return self.stream(hidden_states)[0]

    def stream(self, chunk: Tensor, state: MambaState | None = None) -> tuple[Tensor, MambaState]:
        """Returns the output for a chunk of any length, and the state to pass with the next one."""
        _checks.real_tensor("the input", chunk)
        if chunk.ndim != 3 or chunk.shape[2] != self.d_model or chunk.shape[1] == 0:
            raise ValueError(
                f"the input has shape {tuple(chunk.shape)}, but d_model is {self.d_model}; "
                f"pass (batch, T, {self.d_model}) with at least one step"
            )
        x, gate = call_dense(self.in_proj, chunk).chunk(2, 2)
        shape = (x.shape[0], self.d_conv - 1, self.d_inner)
        if state is not None and state.inputs.shape != shape:
            raise ValueError(
                f"the state holds inputs of shape {tuple(state.inputs.shape)}, but this call needs "
                f"{shape}; pass the state that this layer returned for the same batch"
            )
        inputs = x if state is None else torch.cat([state.inputs, x], 1)
        # Only the outputs at this chunk's own steps are kept from the padded convolution.
        start, end = inputs.shape[1] - x.shape[1], inputs.shape[1]
        u = nn.functional.silu(self.conv1d(inputs.mT).mT[:, start:end])
        step, B, C = call_dense(self.x_proj, u).split([self.dt_rank, self.d_state, self.d_state], 2)
        y, last_state = selective_scan(
            u.mT,
            call_dense(self.dt_proj, step).mT,
            -widened(self.A_log).exp(),
            B.mT,
            C.mT,
            self.D,
            gate.mT,
            delta_softplus=True,
            return_last_state=True,
            initial_state=None if state is None else state.scan,
        )
        # Zeros stand for the inputs before a stream that is still shorter than the convolution.
        latest = torch.cat([x.new_zeros(shape), inputs[:, -self.d_conv :]], 1)
        latest = latest[:, latest.shape[1] - shape[1] :].clone()
        return call_dense(self.out_proj, y.mT), MambaState(latest, last_state)
