import os
import shutil
import subprocess
import sys
from pathlib import Path

from search.space.shipped import shipped_spaces

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_space_and_template_and_runs_outside_the_checkout(tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "cholec-*", "__pycache__"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, source], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-index", "--target", target, *tmp_path.glob("*.whl")], check=True
    )
    for file in (file for package in ("cholec", "search") for file in (source / package).rglob("*.*")):
        assert (target / file.relative_to(source)).is_file()
    where = "from search.space.shipped import shipped_spaces; print(*shipped_spaces().values())"
    env = os.environ | {"PYTHONPATH": str(target)}
    found = subprocess.check_output([sys.executable, "-c", where], cwd=tmp_path, env=env, text=True).split()
    assert found == [str(target / "search/spaces" / file.name) for file in shipped_spaces().values()]
    assert b"full-4xt4" in subprocess.check_output([target / "bin/cholec", "spaces"], cwd=tmp_path, env=env)
