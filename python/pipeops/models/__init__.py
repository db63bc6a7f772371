"""The published models, by name."""

import inspect
from typing import Any

from pipeops.models.base import Network, Recipe
from pipeops.models.cnn_gru import CnnGru
from pipeops.ops import _checks

__all__ = ["CnnGru", "Network", "Recipe", "create", "default_window", "names", "options", "recipe"]

_NETWORKS: dict[str, type[Network]] = {"cnn-gru": CnnGru}


def names() -> list[str]:
    return list(_NETWORKS)


def _network(name: str) -> type[Network]:
    _checks.choice("model", name, _NETWORKS)
    return _NETWORKS[name]


def options(name: str) -> dict[str, Any]:
    """A model's options, with their defaults."""
    parameters = inspect.signature(_network(name)).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def default_window(name: str) -> float:
    """The window of the model's paper, in seconds."""
    return _network(name).default_window


def recipe(name: str, which: str = "default") -> Recipe:
    """How a model is trained: ``"default"`` or ``"paper"``."""
    recipes = _network(name).recipes
    _checks.choice("recipe", which, recipes)
    return recipes[which]


def create(
    name: str, *, n_channels: int, n_classes: int, sample_rate: float, n_times: int, **settings: Any
) -> Network:
    """An untrained network from raw ``(batch, n_channels, n_times)`` windows to logits."""
    known = options(name)
    for key in settings:
        _checks.choice(f"an option of {name}", key, known)
    return _network(name)(n_channels, n_classes, sample_rate, n_times, **settings)
