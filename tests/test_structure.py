"""Imports run one way."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "python" / "pipeops"
MAY_IMPORT = {
    "ops": set(),
    "signals": {"ops"},
    "nn": {"ops"},
    "compat": {"ops", "nn"},
    "data": {"ops", "signals"},
    "models": {"ops", "signals", "nn"},
    "workflow": {"ops", "signals", "nn", "data", "models"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    names = {name for path in (SOURCE / layer).rglob("*.py") for name in imported(path)}
    used = {
        name.removeprefix("pipeops.").split(".")[0] for name in names if name.startswith("pipeops")
    }
    assert layer in used
    assert used - {layer} <= MAY_IMPORT[layer]
