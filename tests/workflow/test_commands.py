import json
import subprocess
import sys

import pytest

from pipeops_cli import main
from support.recordings import tone, write

SMALL = ("--epochs", 1, "--set", "n_frequencies=8", "--set", "n-steps=2")


@pytest.fixture
def run(capsys):
    def call(*arguments, status=0):
        assert main([str(each) for each in arguments]) == status
        return capsys.readouterr()

    return call


def test_train_then_info(run, data, tmp_path):
    settings = (
        "--set",
        "dcn=False",
        "--set",
        "fault_band=50,700",
        "--set",
        "dropout=.5",
        "--window",
        0.25,
    )
    printed = run("train", data, "--model", "cnn-gru", "--out", tmp_path, *SMALL, *settings)
    assert printed.out.startswith(f"Saved {tmp_path}: epoch 1 of 1")
    assert "epoch 1/1" in printed.err
    facts = json.loads(run("info", tmp_path, "--json").out)
    assert (facts["window"], facts["options"]["dcn"], facts["options"]["fault_band"]) == (
        0.25,
        False,
        [50, 700],
    )


def test_evaluate(run, saved, data):
    assert run("evaluate", saved, data).out.startswith("accuracy 1.000, macro F1 1.000")
    assert json.loads(run("evaluate", saved, data, "--snr", "-5", "--json").out)["snr"] == -5


def test_predict_goes_on_past_a_bad_file(run, saved, data, tmp_path):
    printed = run(
        "predict", saved, tmp_path / "missing.wav", data / "hum/0.wav", "--json", status=1
    )
    lines = [json.loads(line) for line in printed.out.splitlines()]
    assert [each["label"] for each in lines] == ["hum"] * 14
    assert {"path", "start", "end", "label", "probabilities"} <= set(lines[0])
    assert printed.err.count("\n") == 1 and "missing.wav" in printed.err
    silent = write(tmp_path / "silent.wav", 0 * tone("hum", 0))
    assert run("predict", saved, silent).out.endswith("14 windows: no class 14\n")


def test_info(run, tmp_path):
    assert json.loads(run("info", "--json").out)["backends"]["cpu"] == "available"
    facts = json.loads(
        run("info", write(tmp_path / "a.flac", tone("hum", 0, channels=2)), "--json").out
    )
    assert (facts["sample_rate"], facts["channels"], facts["samples"]) == (2000, ["1", "2"], 2000)


def test_pictures(run, data, tmp_path):
    run("scalogram", data / "hum/0.wav", "--out", tmp_path / "a.svg")
    run("vmd", data / "hum/0.wav", "--modes", 2, "--out", tmp_path / "b.svg")
    assert all("Frequency (Hz)" in (tmp_path / name).read_text() for name in ("a.svg", "b.svg"))


def test_simulate_and_demo_say_that_they_are_simulated(run, tmp_path):
    assert "simulated" in run("simulate", "cnn-gru", "--out", tmp_path / "a", "--recordings", 1).out
    assert (
        "are simulated"
        in run("demo", "--out", tmp_path / "b", *SMALL, "--set", "noisy_share=0").out
    )
    assert (tmp_path / "b/model/model.safetensors").is_file()


@pytest.mark.parametrize(
    "arguments", [("evaluate", "nowhere", "nothing"), ("info", __file__), ("demo", "--model", "x")]
)
def test_an_error_is_one_line(run, arguments):
    printed = run(*arguments, status=1)
    assert printed.out == ""
    assert printed.err.startswith("pipeops: ") and printed.err.count("\n") == 1


def test_help_does_not_load_torch():
    code = (
        "import sys, pipeops_cli\n"
        "try: pipeops_cli.main(['train', '--help'])\n"
        "finally: print('torch' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "--window" in printed and printed.endswith("False\n")
