"""The Mamba block."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pipeops.ops import _checks, selective_scan
from pipeops.ops._library import widened
from pipeops.ops.fused.conv import causal_conv


class MambaState(NamedTuple):
    """All that a stream carries from one chunk to the next."""

    inputs: Tensor  # (batch, d_conv - 1, d_inner): the convolution's latest inputs
    scan: Tensor  # (batch, d_inner, d_state)


class Mamba(nn.Module):
    """``(batch, T, d_model)`` to the same, with the arguments and weights of ``mamba_ssm.Mamba``.

    ``use_fast_path`` changes nothing, since there is one path. :meth:`stream` takes the place of
    ``inference_params``.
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
        made: dict[str, Any] = {"device": device, "dtype": dtype}
        # The order of these draws is mamba_ssm's, so that one seed gives the same weights.
        self.in_proj = nn.Linear(d_model, 2 * inner, bias, **made)
        self.conv1d = nn.Conv1d(
            inner, inner, d_conv, padding=d_conv - 1, groups=inner, bias=conv_bias, **made
        )
        self.x_proj = nn.Linear(inner, self.dt_rank + 2 * d_state, False, **made)
        self.dt_proj = nn.Linear(self.dt_rank, inner, **made)
        bound, weight = dt_scale * self.dt_rank**-0.5, self.dt_proj.weight.detach()
        weight.uniform_(-bound, bound) if dt_init == "random" else weight.fill_(bound)
        # Steps start log-uniform between the limits; the bias is their inverse softplus.
        log_steps = math.log(dt_min) + (math.log(dt_max) - math.log(dt_min)) * torch.rand(
            inner, **made
        )
        steps = log_steps.exp().clamp(min=dt_init_floor)
        self.dt_proj.bias.detach().copy_(steps + (-(-steps).expm1()).log())
        rates = torch.arange(1, d_state + 1, dtype=torch.float32, device=device)
        self.A_log = nn.Parameter(rates.log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner, device=device))
        self.out_proj = nn.Linear(inner, d_model, bias, **made)
        # Training code written for mamba_ssm looks for these marks.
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
        """The output for a chunk of any length, and the state to pass with the next one."""
        _checks.real_tensor("the input", chunk)
        if chunk.ndim != 3 or chunk.shape[2] != self.d_model or chunk.shape[1] == 0:
            raise ValueError(
                f"the input has shape {tuple(chunk.shape)}, but d_model is {self.d_model}; "
                f"pass (batch, T, {self.d_model}) with at least one step"
            )
        x, gate = self.in_proj(chunk).chunk(2, 2)
        shape = (x.shape[0], self.d_conv - 1, self.d_inner)
        if state is not None and state.inputs.shape != shape:
            raise ValueError(
                f"the state holds inputs of shape {tuple(state.inputs.shape)}, but this call needs "
                f"{shape}; pass the state that this layer returned for the same batch"
            )
        past = x.new_zeros(shape) if state is None else state.inputs
        u = causal_conv(x, past, self.conv1d.weight, self.conv1d.bias)
        step, B, C = self.x_proj(u).split([self.dt_rank, self.d_state, self.d_state], 2)
        y, scan = selective_scan(
            u.mT,
            # In the weight's own order, the product for its gradient takes six times as long.
            (step @ self.dt_proj.weight.T.contiguous()).mT,
            -widened(self.A_log).exp(),
            B.mT,
            C.mT,
            self.D,
            gate.mT,
            self.dt_proj.bias,
            delta_softplus=True,
            return_last_state=True,
            initial_state=None if state is None else state.scan,
        )
        latest = torch.cat([past, x[:, -self.d_conv :]], 1)
        return self.out_proj(y.mT), MambaState(
            latest[:, latest.shape[1] - shape[1] :].clone(), scan
        )
