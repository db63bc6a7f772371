"""Other ways to sample at moving taps, with the padding that keeps the length at stride 1."""

import torch
import torch.nn.functional as F


def inputs(batch, length, order, channels=64, groups=4, taps=3):
    """With channels "first" or "last" in memory."""
    shape = batch, length, groups, taps
    offsets, weights = (torch.randn(shape).permute(0, 2, 3, 1) for _ in range(2))
    tensors = [torch.randn(batch, length, channels).mT, 2 * offsets, weights]
    return tensors if order == "last" else [each.contiguous() for each in tensors]


def _positions(offsets, stride=1):
    taps, length = offsets.shape[2:]
    steps, grid = (torch.arange(each, device=offsets.device) for each in (length, taps))
    return steps * stride + (grid[:, None] - taps // 2) + offsets


def gather(x, offsets, weights, stride=1, **_):
    """Time-major with the taps unrolled: three times quicker, compiled, than gathering along x."""
    length = x.shape[2]
    groups, taps = offsets.shape[1:3]
    positions, weights = (
        each.permute(0, 3, 1, 2) for each in (_positions(offsets, stride), weights)
    )
    floor = positions.floor()
    fraction = positions - floor
    rows = x.mT.unflatten(2, (groups, -1))
    total = 0
    for k in range(taps):
        for step, share in ((0, 1 - fraction[..., k]), (1, fraction[..., k])):
            index = floor[..., k].long() + step
            weight = weights[..., k] * share * ((index >= 0) & (index < length))
            index = index.clamp(0, length - 1)[..., None].expand(-1, -1, -1, rows.shape[3])
            total = total + rows.gather(1, index) * weight[..., None]
    return total.flatten(2).mT


def compiled_gather():
    torch.compiler.reset()
    return torch.compile(gather, fullgraph=True, dynamic=False)


def grid_sample():
    def sample(x, offsets, weights):
        length = x.shape[2]
        across = (2 * _positions(offsets) / (length - 1) - 1).flatten(0, 1)
        grid = torch.stack([across, torch.zeros_like(across)], -1)
        taken = F.grid_sample(x.reshape(len(grid), -1, 1, length), grid, align_corners=True)
        return (taken * weights.flatten(0, 1)[:, None]).sum(2).reshape(x.shape)

    return sample


def torchvision():
    from torchvision.ops import deform_conv2d

    def sample(x, offsets, weights):
        taps = offsets.shape[2]
        pairs = torch.stack([torch.zeros_like(offsets), offsets], 3).flatten(1, 3)[:, :, None]
        ones = x.new_ones(x.shape[1], 1, 1, taps)
        mask = weights.flatten(1, 2)[:, :, None]
        return deform_conv2d(x[:, :, None], pairs, ones, padding=(0, taps // 2), mask=mask)[:, :, 0]

    return sample
