"""From labelled recordings to a saved model, its score and its predictions."""

from pipeops.data.simulators import simulate
from pipeops.workflow.comparison import compare
from pipeops.workflow.demonstration import demo
from pipeops.workflow.evaluation import evaluate
from pipeops.workflow.inspection import info
from pipeops.workflow.measurements import echoes, hits
from pipeops.workflow.model import Model, load
from pipeops.workflow.pictures import plot_scalogram, plot_vmd
from pipeops.workflow.prediction import iter_predictions, predict
from pipeops.workflow.results import merge_events
from pipeops.workflow.streaming import Stream
from pipeops.workflow.training import train

__all__ = [
    "Model",
    "Stream",
    "compare",
    "demo",
    "echoes",
    "evaluate",
    "hits",
    "info",
    "iter_predictions",
    "load",
    "merge_events",
    "plot_scalogram",
    "plot_vmd",
    "predict",
    "simulate",
    "train",
]
