"""Turns tensors into the bytes of a safetensors file."""

from collections import Counter
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor


def serialised(tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None) -> bytes:
    """safetensors refuses tensors that are not dense or that share memory, so those are copied."""
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in dense.values())
    for name, tensor in dense.items():
        if users[tensor.untyped_storage().data_ptr()] > 1:
            dense[name] = tensor.clone()
    return safetensors.torch.save(dense, notes)
