"""Kernels for the dense parts of our layers and networks, in float32 on the CPU.

Each function gives what torch's own would, and calls that wherever ``suitability`` rules our kernel
out. No graph ever holds these kernels, so they are not registered as custom ops.
"""

from pipeops.ops.dense.gate import gated
from pipeops.ops.dense.product import linear
from pipeops.ops.dense.routing import call_dense
from pipeops.ops.dense.transpose import reordered

__all__ = ["call_dense", "gated", "linear", "reordered"]
