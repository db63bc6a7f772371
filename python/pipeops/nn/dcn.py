"""Deformable convolution, version 4."""

import math

from torch import Tensor, nn

from pipeops.ops import _checks, deform_sample1d
from pipeops.ops._depthwise import depthwise_conv1d
from pipeops.ops._layout import is_channels_last
from pipeops.ops.deform import checks
from pipeops.ops.dense import call_dense, reordered


class _DepthwiseConv1d(nn.Conv1d):
    """A depthwise ``Conv1d`` that does not copy a channels-last input into another order."""

    def forward(self, input: Tensor) -> Tensor:
        stride, padding, dilation = self.stride[0], int(self.padding[0]), self.dilation[0]
        return depthwise_conv1d(input, self.weight, self.bias, stride, padding, dilation)


class DCNv4(nn.Module):
    """A deformable ``Conv1d``, with the same shapes (Xiong et al., 2024, arXiv:2401.06197).

    Each group of channels is sampled at ``kernel_size`` moving taps, between two linear
    projections. A depthwise convolution and a linear layer predict the taps' offsets and
    weights, which get no softmax. It starts on the regular grid with equal weights.

    Args:
        padding: A number of samples, ``"valid"``, or ``"same"`` for an odd span at stride 1.
        groups: How many sets of taps there are; it divides ``in_channels``. By default a group
            has about 16 channels. Unlike ``Conv1d``'s groups, all channels are still mixed.
        offset_scale: Stretches the taps about the kernel's middle.

    Example:
        >>> y = pipeops.nn.DCNv4(32, 64, stride=2, padding=1)(torch.randn(8, 32, 1000))
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int | str = 0,
        dilation: int = 1,
        *,
        groups: int | None = None,
        bias: bool = True,
        offset_scale: float = 1.0,
    ):
        super().__init__()
        self.in_channels = _checks.integer("in_channels", in_channels)
        self.out_channels = _checks.integer("out_channels", out_channels)
        self.kernel_size = _checks.integer("kernel_size", kernel_size, most=checks.MOST_TAPS)
        if isinstance(padding, str):
            padding = _named_padding(padding, dilation * (kernel_size - 1), stride)
        self.stride, self.padding, self.dilation, self.offset_scale = checks.geometry(
            stride, padding, dilation, offset_scale
        )
        if groups is None:
            groups = next(
                n for n in range(math.ceil(in_channels / 16), 0, -1) if in_channels % n == 0
            )
        self.groups = _checks.integer("groups", groups)
        if in_channels % groups:
            raise ValueError(
                f"groups is {groups}, but must divide in_channels ({in_channels}); "
                "pass a divisor, or leave it out"
            )
        self.value = nn.Linear(in_channels, in_channels)
        self.context = _DepthwiseConv1d(
            in_channels, in_channels, kernel_size, stride, padding, dilation, groups=in_channels
        )
        self.taps = nn.Linear(in_channels, 2 * groups * kernel_size)
        self.output = nn.Linear(in_channels, out_channels, bias=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for projection in (self.value, self.output):
            nn.init.xavier_uniform_(projection.weight)
            if projection.bias is not None:
                nn.init.zeros_(projection.bias)
        self.context.reset_parameters()
        nn.init.zeros_(self.taps.weight)
        offsets, weights = self.taps.bias.detach().chunk(2)
        offsets.zero_()
        weights.fill_(1 / self.kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        _checks.real_tensor("x", x)
        if x.ndim not in (2, 3) or x.shape[-2] != self.in_channels:
            raise ValueError(
                f"x has shape {tuple(x.shape)}, but this layer takes {self.in_channels} channels; "
                f"pass (batch, {self.in_channels}, time)"
            )
        if x.ndim == 2:
            return self.forward(x[None])[0]
        checks.span(x.shape[2], self.kernel_size, self.padding, self.dilation)
        y = call_dense(self.output, self._sampled(x))
        return y.contiguous().mT if is_channels_last(x) else reordered(y.mT)

    def _projected(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the taps and the values, ``(batch, time, _)``. The input's copy is then freed."""
        # The linear layers and the sampling are all fastest with the channels last in memory.
        steps = reordered(x.mT)
        taps = call_dense(self.taps, call_dense(self.context, steps.mT).mT)
        return taps, call_dense(self.value, steps)

    def _sampled(self, x: Tensor) -> Tensor:
        """Returns the weighted sums of the taps, ``(batch, time, channels)``."""
        taps, values = self._projected(x)
        offsets, weights = taps.mT.unflatten(1, (2, self.groups, self.kernel_size)).unbind(1)
        return deform_sample1d(
            values.mT,
            offsets,
            weights,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            offset_scale=self.offset_scale,
        ).mT

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, groups={self.groups}"


def _named_padding(name: str, span: int, stride: int) -> int:
    _checks.choice("padding", name, ("same", "valid"))
    if name == "same" and (span % 2 or stride != 1):
        raise ValueError(
            f"padding 'same' needs stride 1 and an even dilation * (kernel_size - 1), but they are "
            f"{stride} and {span}; pass a number of samples"
        )
    return span // 2 if name == "same" else 0
