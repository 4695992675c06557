"""The flagship spaces themselves, made tiny with --set, from `prepare` to `predict` on real pictures."""

import shutil

import pytest

import search
from tests.commands import here
from tests.search.registry.checks import phases_in, scored_phases
from tests.search.searches import records

pytestmark = pytest.mark.slow
EVERY_NTH_FRAME = 10
TINY = [
    "split={train: 1-4, val: 5, test: 41}",
    "backbone.model=test_resnet",
    "backbone.weights=random",
    "backbone.image_size=32",
    "backbone.epochs=1",
    "backbone.trials=2",
    "backbone.keep=1",
    "backbone.scored_by.epochs=1",
    "phase_model.epochs=2",
    "phase_model.tecno_training.epochs=1",
]


@pytest.fixture(scope="session")
def _six(once, real_data):
    def build(folder):
        source = shutil.copytree(real_data / "cholec80-six", folder / "source", ignore=shutil.ignore_patterns("*.jpg"))
        for video in (real_data / "cholec80-six/frames").iterdir():
            for file in sorted(video.iterdir(), key=lambda file: int(file.stem))[::EVERY_NTH_FRAME]:
                shutil.copy(file, source / "frames" / video.name)
        search.prepare(source, "six", workspace=folder / "workspace")

    return once("six", build)


@pytest.mark.parametrize(("space", "trials"), [("full-4xt4", 4), ("cascade-paper", 2)])
def test_a_flagship_space_runs_from_prepare_to_predict(_six, tmp_path, space, trials):
    workspace = shutil.copytree(_six / "workspace", tmp_path / "workspace")
    options = [word for setting in TINY for word in ("--set", setting)]
    status = here("search", space, "--data", "six", "--name", "s", "--trials", trials, *options, workspace=workspace)
    assert (status["backbone_trials"]["complete"], status["trials"]["complete"]) == (2, trials)
    assert records(workspace, "s")[0].reference == (space == "cascade-paper")
    assert here("test", "s", workspace=workspace)["evaluation"]["videos"] == ["video41"]
    here("promote", "s", "--model", "m", workspace=workspace)
    frames = _six / "source/frames/5"
    here("predict", "m@champion", frames, "--out", tmp_path / "out.txt", workspace=workspace)
    assert phases_in(tmp_path / "out.txt") == scored_phases(workspace, "s", "video05")
