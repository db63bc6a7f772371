"""Layers. The operators hold the mathematics; these hold settings and weights."""

from pipeops.nn.dcn import DCNv4
from pipeops.nn.fusion import SNRFusion
from pipeops.nn.image import CoordinateAttention, LDConv
from pipeops.nn.wavelet import MorletCWT, Scalogram

__all__ = ["CoordinateAttention", "DCNv4", "LDConv", "MorletCWT", "SNRFusion", "Scalogram"]
