"""A transformer and an LSTM over sensor logs, side by side (tlpn) or in turn (tlcn)."""

from pipeops.models.transformer_lstm.networks import Tlcn, Tlpn

__all__ = ["Tlcn", "Tlpn"]
