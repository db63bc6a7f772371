import pytest

import pipeops
from pipeops_cli import main
from support.recordings import FOREST, QUICK, class_folders


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def saved(data, tmp_path_factory):
    """The folder of a model trained on `data`."""
    folder = tmp_path_factory.mktemp("models") / "tones"
    pipeops.train(data, out=folder, **QUICK)
    return folder


@pytest.fixture
def model(saved):
    return pipeops.load(saved)


@pytest.fixture(scope="session")
def forest(data):
    return pipeops.train(data, **FOREST)


@pytest.fixture
def run(capsys):
    """Runs a command, and returns what it printed."""

    def call(*arguments, status=0):
        assert main([str(each) for each in arguments]) == status
        return capsys.readouterr()

    return call
