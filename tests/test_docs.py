"""The manual's `cholec` commands, Python examples and YAML run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import search
from cholec.data.description import DatasetDescription
from cholec.files.reading import parse_yaml
from search.space.definition import Space
from tests import stores
from tests.commands import in_process
from tests.spaces import PIXELS, TOOLS, write_space

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, _searched, generated, tmp_path, monkeypatch, capsys):
    """Generated videos stand in for `cholec80`, and tiny files for the shipped spaces that would take long."""
    monkeypatch.chdir(tmp_path)
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line[1:] for line in lines if line[:1] == ["cholec"] and line[1] not in ("demo", "ui")]  # tested apart
    shutil.copytree(generated, "cholec80")
    Path("cholec80/dataset.yaml").write_text("{fps: 5, split: 3/2/1}")
    shutil.copy(generated / "videos/video06.mp4", "surgery.mp4")
    for folder in ("predictions", "other-predictions"):
        shutil.copytree(generated / "phase_annotations", folder)
    for name, space in (("full-4xt4", PIXELS | {"phase_model": TOOLS["phase_model"]}), ("tool-signals", TOOLS)):
        write_space(tmp_path, space).rename(name)
    if page.name != "README.md":  # which starts from nothing
        shutil.copytree(_searched, "cholec-workspace")
        search.prepare("cholec80", "cholec80")
        if page.name == "python.md":
            search.promote("first", "phases")

    for command in commands:
        trains = command[0] in ("search", "confirm")
        assert in_process(capsys, *command, *["--cpus", "1"] * trains, *["--trials", "2"] * ("--time" in command))
    for example in blocks(page, "python"):
        if "import mlflow" in example:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", stores.mlflow_client(Path("cholec-workspace")).tracking_uri)
            subprocess.run([sys.executable, "-c", example], check=True)
        else:
            exec(example, {})
    for example in blocks(page, "yaml"):
        tree = parse_yaml(example, page)
        assert DatasetDescription.parse(tree, "dataset") if example.startswith("# dataset.yaml") else Space.parse(tree)
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
