"""Other ways to sample at moving taps, with the padding that keeps the length at stride 1.

They take `deform_sample1d`'s tensors, in any memory order.
"""

import torch
import torch.nn.functional as F


def _positions(offsets, stride=1):
    taps, length = offsets.shape[2:]
    steps = torch.arange(length, device=offsets.device)
    grid = torch.arange(taps, device=offsets.device)
    return steps * stride + (grid[:, None] - taps // 2) + offsets


def gather(x, offsets, weights, stride=1):
    """Gathers with time before channels and the taps unrolled, which is the best to compile."""
    length = x.shape[2]
    groups, taps = offsets.shape[1:3]
    positions = _positions(offsets, stride).permute(0, 3, 1, 2)
    weights = weights.permute(0, 3, 1, 2)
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


def weighted_rows(x, offsets, weights, stride=1):
    """Returns the sampling as weighted sums of a table's rows: the table, indices and weights.

    A row is one group's channels at one time. The indices and weights have two entries for each
    tap, and a row for each group of each output.
    """
    batch, channels, length = x.shape
    groups, taps = offsets.shape[1:3]
    positions = _positions(offsets, stride).permute(0, 3, 1, 2)
    weights = weights.permute(0, 3, 1, 2)
    floor = positions.floor()
    upper_weights = weights * (positions - floor)
    steps = torch.cat([floor, floor + 1], -1)
    inside = steps.clamp(0, length - 1)
    shares = torch.cat([weights - upper_weights, upper_weights], -1) * (inside == steps)
    first_rows = torch.arange(batch)[:, None] * (length * groups) + torch.arange(groups)
    indices = inside.long() * groups + first_rows[:, None, :, None]
    table = x.transpose(1, 2).reshape(-1, channels // groups)
    return table, indices.reshape(-1, 2 * taps), shares.reshape(-1, 2 * taps)


def _as_signals(sums, like):
    return sums.reshape(like.shape[0], -1, like.shape[1]).transpose(1, 2)


def embedding_bag(x, offsets, weights, stride=1):
    """Sums the rows with torch's kernel for embeddings, which has a fast backward too."""
    table, indices, shares = weighted_rows(x, offsets, weights, stride)
    return _as_signals(F.embedding_bag(indices, table, per_sample_weights=shares, mode="sum"), x)


def row_lookup(x, offsets, weights, stride=1):
    """Looks the rows up and sums them by a product, which is the best form for ONNX Runtime."""
    table, indices, shares = weighted_rows(x, offsets, weights, stride)
    return _as_signals(shares[:, None] @ F.embedding(indices, table), x)


def grid_sample(x, offsets, weights):
    length = x.shape[2]
    across = (2 * _positions(offsets) / (length - 1) - 1).flatten(0, 1)
    grid = torch.stack([across, torch.zeros_like(across)], -1)
    taken = F.grid_sample(x.reshape(len(grid), -1, 1, length), grid, align_corners=True)
    return (taken * weights.flatten(0, 1)[:, None]).sum(2).reshape(x.shape)


def torchvision(x, offsets, weights):
    from torchvision.ops import deform_conv2d

    taps = offsets.shape[2]
    pairs = torch.stack([torch.zeros_like(offsets), offsets], 3).flatten(1, 3)[:, :, None]
    ones = x.new_ones(x.shape[1], 1, 1, taps)
    mask = weights.flatten(1, 2)[:, :, None]
    return deform_conv2d(x[:, :, None], pairs, ones, padding=(0, taps // 2), mask=mask)[:, :, 0]
