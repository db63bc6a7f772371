"""Models saved in format 2 open, and still give the answers that they gave when saved.

Both were trained on ``log.csv``, which is simulated, and on two more like it.
"""

import json
from pathlib import Path

import pytest

import pipeops

FIXTURE = Path(__file__).parent / "format_2"


@pytest.mark.parametrize("name", ["features-rf", "tlpn"])
def test_format_2_gives_its_recorded_answers(name):
    results = pipeops.predict(FIXTURE / name, FIXTURE / "log.csv")
    wanted = json.loads((FIXTURE / "answers.json").read_text())[name]
    assert [each["probabilities"]["shut"] for each in results] == pytest.approx(wanted, abs=1e-4)
    with pytest.raises(ValueError, match="trained or validated"):
        pipeops.evaluate(FIXTURE / name, FIXTURE / "log.csv", start=30, end=150)
