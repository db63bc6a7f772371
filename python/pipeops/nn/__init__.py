"""Layers. The operators hold the mathematics; these hold settings and weights."""

from pipeops.nn.dcn import DCNv4
from pipeops.nn.decomposition import VMD
from pipeops.nn.fusion import SNRFusion
from pipeops.nn.image import CoordinateAttention, LDConv
from pipeops.nn.mamba import Mamba, MambaState
from pipeops.nn.wavelet import MorletCWT, Scalogram

__all__ = [
    "VMD",
    "CoordinateAttention",
    "DCNv4",
    "LDConv",
    "Mamba",
    "MambaState",
    "MorletCWT",
    "SNRFusion",
    "Scalogram",
]
