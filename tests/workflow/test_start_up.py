"""A command loads only the libraries that it needs, and ends properly without the teardown."""

import re
import subprocess
import sys

import numpy as np
import pytest

import pipeops
from support.recordings import write

HEAVY = {"torch", "sklearn", "scipy", "pandas", "matplotlib", "h5py"}


def python(*arguments, folder=None):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=folder
    )


def loaded_by(command, folder):
    done = python("-X", "importtime", "-m", "pipeops", *command.split(), folder=folder)
    assert done.returncode == 0 and done.stdout
    return HEAVY.intersection(re.findall(r"(?m)\| +(\w+)$", done.stderr))


@pytest.mark.parametrize(
    ("command", "needed"),
    [
        ("info a.wav", set()),
        ("hits a.csv", set()),
        ("echoes heard.wav --sweep a.wav", set()),
        ("simulate vmd-rf --recordings 1 --out new", set()),
        ("scalogram a.wav --out a.png", {"matplotlib", "torch"}),
    ],
)
def test_a_command_loads_only_what_it_needs(command, needed, tmp_path):
    sweep = pipeops.signals.sweep(100, 900, 0.5, 2000) / 2
    write(tmp_path / "a.wav", sweep), write(tmp_path / "heard.wav", np.pad(sweep, 500))
    (tmp_path / "a.csv").write_text("time,x\n" + "".join(f"{n / 8},{n % 3}\n" for n in range(99)))
    assert loaded_by(command, tmp_path) == needed


def test_a_forest_is_trained_and_used_without_torch(data, tmp_path):
    code = (
        "import sys; from pipeops_cli import main; data = sys.argv[1]\n"
        "assert not main(['train', data, *'--model features-rf --set n_trees=3 --out m'.split()])\n"
        "assert not main(['evaluate', 'm', data]) + main(['predict', 'm', data + '/hum/0.wav'])\n"
        "assert 'torch' not in sys.modules\n"
        "assert all(module for name, module in sys.modules.items() if 'sklearn' in name)"
    )
    done = python("-c", code, data, folder=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_program_gets_the_ops_even_if_it_imports_torch_second():
    assert "pipeops" in python("-c", "import pipeops, torch; print(torch.ops.pipeops.cwt)").stdout


def test_the_quick_exit_keeps_the_status_the_output_and_other_handlers(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = (
        "import atexit, pipeops_cli\n"
        "pipeops_cli.main = lambda: atexit.register(print, 'late') and print('early') or 3\n"
        "pipeops_cli.run()"
    )
    done = python("-c", code)
    assert (done.returncode, done.stdout) == (3, "early\nlate\n")
    assert python("-m", "pipeops", "train").returncode == 2
    assert python("-m", "pipeops", "--version").stdout == f"pipeops {pipeops.__version__}\n"
