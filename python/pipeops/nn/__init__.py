"""Layers. The operators hold the mathematics; these hold settings and weights."""

from pipeops.nn.dcn import DCNv4
from pipeops.nn.decomposition import VMD
from pipeops.nn.fusion import GatedFusion, SNRFusion
from pipeops.nn.gru import GRU
from pipeops.nn.image import CoordinateAttention, LDConv
from pipeops.nn.mamba import Mamba, MambaState
from pipeops.nn.margin import CosFace
from pipeops.nn.smoothing import SavitzkyGolay
from pipeops.nn.wavelet import MorletCWT, Scalogram

__all__ = [
    "GRU",
    "VMD",
    "CoordinateAttention",
    "CosFace",
    "DCNv4",
    "GatedFusion",
    "LDConv",
    "Mamba",
    "MambaState",
    "MorletCWT",
    "SNRFusion",
    "SavitzkyGolay",
    "Scalogram",
]
