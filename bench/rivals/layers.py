"""Our layers on parts that others offer, with the same weights."""

import torch
import torch.nn.functional as F
from torch import nn


def _copied(stock, layer):
    """Returns the stock module with the weights, type and mode of one of ours."""
    stock.to(next(layer.parameters()).dtype).load_state_dict(layer.state_dict())
    return stock.train(layer.training)


def _linear(layer):
    return _copied(nn.Linear(layer.in_features, layer.out_features, layer.bias is not None), layer)


def torch_gru(layer):
    stock = nn.GRU(
        layer.input_size, layer.hidden_size, layer.num_layers, batch_first=layer.batch_first
    )
    return _copied(stock, layer)


class _DepthwiseBySums(nn.Module):
    """A depthwise convolution of `(batch, time, channels)` as shifted sums, for a compiler."""

    def __init__(self, layer):
        super().__init__()
        self.taps = nn.Parameter(layer.weight.detach()[:, 0].T.contiguous())
        self.bias = nn.Parameter(layer.bias.detach().clone())
        self.stride, self.padding = layer.stride[0], layer.padding[0]

    def forward(self, steps):
        padded = F.pad(steps, (0, 0, self.padding, self.padding))
        starts = padded.shape[1] - len(self.taps) + 1
        total = self.bias
        for lag in range(len(self.taps)):
            total = total + padded[:, lag : lag + starts : self.stride] * self.taps[lag]
        return total


class _DepthwiseAsImage(nn.Module):
    """The same by `conv2d`, which unlike `conv1d` leaves the channels last in memory."""

    def __init__(self, layer):
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach()[:, :, None].clone())
        self.bias = nn.Parameter(layer.bias.detach().clone())
        self.stride, self.padding = (1, layer.stride[0]), (0, layer.padding[0])

    def forward(self, steps):
        image = steps.unsqueeze(1).permute(0, 3, 1, 2)
        image = F.conv2d(
            image, self.weight, self.bias, self.stride, self.padding, 1, len(self.bias)
        )
        return image.permute(0, 2, 3, 1).squeeze(1)


class PlainDCNv4(nn.Module):
    """`pipeops.nn.DCNv4` in plain torch, around one of the samplings of `rivals.deform`.

    Its output is left with the channels last, whatever the order of its input.
    """

    def __init__(self, layer, sample, *, for_compiler=False):
        super().__init__()
        self.sample, self.stride = sample, layer.stride
        self.taps_shape = (2, layer.groups, layer.kernel_size)
        self.context = (_DepthwiseBySums if for_compiler else _DepthwiseAsImage)(layer.context)
        self.value, self.taps = _linear(layer.value), _linear(layer.taps)
        self.output = _linear(layer.output)

    def forward(self, x):
        steps = x.transpose(1, 2).contiguous()
        taps = self.taps(self.context(steps))
        taps = taps.view(*taps.shape[:2], *self.taps_shape).permute(2, 0, 3, 4, 1)
        strided = {} if self.stride == 1 else {"stride": self.stride}
        sampled = self.sample(self.value(steps).transpose(1, 2), taps[0], taps[1], **strided)
        return self.output(sampled.transpose(1, 2)).transpose(1, 2)


def compiled(module, *, frozen):
    """Returns the module under `torch.compile`. With `frozen`, its weights become constants."""
    torch.compiler.reset()
    return torch.compile(module, dynamic=False, options={"freezing": frozen})


class PlainMamba(nn.Module):
    """`pipeops.nn.Mamba` in plain torch, around a scan of `(batch, time, channels)` tensors."""

    def __init__(self, layer, scan):
        super().__init__()
        self.scan = scan
        self.sizes = [layer.dt_rank, layer.d_state, layer.d_state]
        self.in_proj, self.out_proj = _linear(layer.in_proj), _linear(layer.out_proj)
        self.x_proj, self.dt_proj = _linear(layer.x_proj), _linear(layer.dt_proj)
        self.convolution = _DepthwiseAsImage(layer.conv1d)
        self.A_log = nn.Parameter(layer.A_log.detach().clone())
        self.D = nn.Parameter(layer.D.detach().clone())

    def forward(self, x):
        inner, gate = self.in_proj(x).chunk(2, 2)
        u = F.silu(self.convolution(inner)[:, : x.shape[1]])
        step, B, C = self.x_proj(u).split(self.sizes, 2)
        y = self.scan(u, F.softplus(self.dt_proj(step)), -self.A_log.exp(), B, C, self.D)
        return self.out_proj(y * F.silu(gate))


def mambapy(layer, *, parallel):
    from mambapy.mamba import MambaBlock, MambaConfig

    config = MambaConfig(layer.d_model, 1, d_state=layer.d_state, pscan=parallel)
    return _copied(MambaBlock(config), layer)


def transformers(layer):
    """Its loop over time has a backward that is quadratic, so training takes its other path."""
    from transformers import MambaConfig
    from transformers.models.mamba.modeling_mamba import MambaMixer

    config = MambaConfig(
        hidden_size=layer.d_model,
        state_size=layer.d_state,
        num_hidden_layers=1,
        use_mambapy=layer.training,
    )
    return _copied(MambaMixer(config, layer_idx=0), layer)
