"""Pictures of a recording: its scalogram, its modes, and the events found in it."""

from pipeops.workflow.pictures.events import plot_events
from pipeops.workflow.pictures.excerpt import check_target
from pipeops.workflow.pictures.modes import plot_vmd
from pipeops.workflow.pictures.scalogram import plot_scalogram

__all__ = ["check_target", "plot_events", "plot_scalogram", "plot_vmd"]
