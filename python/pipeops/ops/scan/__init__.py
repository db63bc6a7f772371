"""Mamba's selective scan."""

from pipeops.ops.scan.functions import selective_scan

__all__ = ["selective_scan"]
