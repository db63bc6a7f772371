"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from pipeops_cli import main
from pipeops_cli.arguments import parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile("\n".join(examples(page)), page, "exec"), names)
    assert names.keys() & {"pipeops", "pywt"}


def commands(page):
    fenced = page.read_text("utf-8").split("```")[1::2]
    lines = re.findall(r"^pipeops (.*)", "\n".join(fenced), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_have_the_options_shown(page):
    for words in commands(page):
        assert parser().parse_args(words).command == words[0]


def test_the_walk_through_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The steps that train a network take minutes.
    steps = [each for each in commands(ROOT / "docs/walk-through.md") if "cnn-gru" not in each]
    assert [main(words) for words in steps] == [0] * len(steps)
    assert {"report.html", "events.csv", "events.png"} <= {each.name for each in tmp_path.iterdir()}


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+\.md)", page.read_text("utf-8"))
    ]
    assert set(PAGES[1:]) <= set(links)
    assert [link for link in links if not link.is_file()] == []
