"""Stand-ins for other packages' functions, with their signatures, types and numbers."""

from pipeops.compat import mamba_ssm, pywt, vmdpy

__all__ = ["mamba_ssm", "pywt", "vmdpy"]
