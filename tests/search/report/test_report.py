import base64
import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import search
from cholec.data.frames import decode_image
from search.report.tables import Table
from tests import stores
from tests.commands import here, in_process, needs_namespaces
from tests.spaces import TINY_MODELS, TINY_SWEEP, write_space


def in_browser(page):
    """The page as headless Chromium holds it, with no network, and what it wrote to the console."""
    needs_namespaces()
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    flags += " --disable-sync --enable-logging=stderr --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["unshare", "--map-current-user", "--net", "chromium", *flags.split(), f"--user-data-dir={page}.profile"]
    done = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=120, check=True)
    return done.stdout, [line for line in done.stderr.splitlines() if "CONSOLE" in line]


def pictures(dom):
    return [decode_image(base64.b64decode(data)) for data in re.findall(r'src="data:image/png;base64,([^"]+)"', dom)]


def test_the_browser_check_sees_console_errors(tmp_path):
    (page := tmp_path / "page.html").write_text("<script>missing()</script>")
    assert "missing is not defined" in in_browser(page)[1][0]


def test_a_real_tool_signal_searchs_report_in_a_browser(real_data, tmp_path):
    search.prepare(real_data / "cholec80-labels", "labels", workspace=tmp_path)
    smaller = [
        "--set",
        "phase_model.epochs=1",
        "--set",
        "phase_model.transition.epochs=1",
        "--set",
        "split={train: 1-8, val: 41-48}",
    ]
    status = here(
        "search", "tool-signals", "--data", "labels", "--name", "s", "--trials", 5, *smaller, workspace=tmp_path
    )
    search.write_report("s", page := tmp_path / "report.html", workspace=tmp_path)
    dom, console = in_browser(page)
    assert console == []
    assert len(pictures(dom)) == dom.count("<img") == 5 + 8
    assert all(picture.std() > 10 for picture in pictures(dom))
    assert f"{100 * status['best']['objective']:.2f}" in dom
    assert all(text in dom for text in (r"\begin{tabular}", "cholec search space.yaml", "cannot be set beside a paper"))
    assert not re.search(r"(src|href)=\"(?!data:)", dom)
    assert "report.html" in [file.path for file in stores.mlflow_client(tmp_path).list_artifacts(status["run_id"])]


def test_another_procedure_with_awkward_names_goes_from_prepare_to_predict(tmp_path, capsys):
    """Twelve phases that recur, one of them never seen, no tools, imported features, and segments for labels."""
    phases = ["<script>", "=1+1", "a_b & $c$ [red]", "切開", "it's@1", *(f"step {n}" for n in range(7))]
    folder, workspace, rng = tmp_path / "own", tmp_path / "workspace", np.random.default_rng(0)
    for part in ("phase_annotations", "features"):
        (folder / part).mkdir(parents=True)
    (folder / "dataset.yaml").write_text(
        "phases:\n" + "".join(f'- "{name}"\n' for name in phases) + "tools: []\nfps: 30\nfeatures_trained_on: none\n"
        'split: {train: [case 1, case 2, case 3], val: ["<script>", "=1+1"], test: case 4}'
    )
    for video in ("case 1", "case 2", "case 3", "case 4", "<script>", "=1+1"):
        order = np.array([0, 1, 2, 1, 2, 3, 4, 5, 3, 6, 7, 8, 9, 11, 9])
        ends = rng.integers(4, 12, len(order)).cumsum()
        rows = [f"{start};{end};{phases[p]}" for start, end, p in zip([0, *ends], ends, order, strict=False)]
        (folder / f"phase_annotations/{video}.csv").write_text("\n".join(["Start time;End time;Phase", *rows]))
        truth = order.repeat(np.diff(ends, prepend=0))
        np.save(folder / f"features/{video}.npy", 3 * np.eye(12)[truth] + rng.normal(0, 0.5, (len(truth), 12)))

    assert "a_b & $c$ [red]" in in_process(capsys, "prepare", folder, "--name", "own", workspace=workspace)
    space = {"backbone": "imported", "phase_model": TINY_MODELS | {"epochs": 15, "trials": 2}, "cascade": TINY_SWEEP}
    here("search", write_space(tmp_path, space), "--data", "own", "--name", "s", workspace=workspace)
    tested = search.score_on_test("s", workspace=workspace)
    search.promote("s", "m", workspace=workspace)
    out = tmp_path / "out.txt"
    in_process(capsys, "predict", "m@champion", folder / "features/case 4.npy", "--out", out, workspace=workspace)
    assert search.score(out, folder / "phase_annotations/case 4.csv")["accuracy"] == tested["accuracy"] > 0.8

    search.write_report("s", page := tmp_path / "report.html", workspace=workspace)
    dom, console = in_browser(page)
    assert console == []
    assert "<script" not in re.sub(r'alt="[^"]*"', "", dom)
    assert f"<h3>{html.escape('<script>')}</h3>" in dom
    assert "nan" not in re.sub(r"<[^>]*>", " ", dom).lower().split()


def test_names_stay_text_in_markdown_and_latex():
    table = Table("", ["Pair", "%"], [[r"a|b <i> \input{x} & 5%_", "1"]])
    assert table.markdown().splitlines()[-1] == r"| a\|b \<i\> \\input{x} \& 5%\_ | 1 |"
    assert r"a\textbar{}b \textless{}i\textgreater{} \textbackslash{}input\{x\} \& 5\%\_ & 1 \\" in table.latex()
