import pytest

import pipeops
from support.recordings import QUICK, class_folders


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
