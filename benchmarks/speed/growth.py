"""How memory and time grow with the data."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil

import search
from benchmarks.speed import footage
from benchmarks.speed.bench import Bench, Row, duration, output_of, require, search_command, timed
from benchmarks.speed.generated import features_folder, real_labels
from benchmarks.speed.phase_models import untrained_recognizer
from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.learning import snapshot
from cholec.temporal.network import PhaseModels
from search.planning.new_search import new_search
from search.trial.chain import run_trial
from search.trial.records import Recipe
from search.trial.sources import Source
from search.workspace.folder import Workspace

_PEAK = "; print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def _split(videos: int) -> str:
    held = max(1, videos // 10)
    return f"{videos - held}/{held}/0"


def sharing_rows(bench: Bench) -> Iterator[Row]:
    """Two trials at once. A shared page counts in each process by its share, so the sum is what the machine holds."""
    labels, workspace = real_labels(bench)[: bench.size(80, 3)], bench.empty("sharing")
    search.prepare(features_folder(bench.empty("wide"), labels, 2048), "data", workspace=workspace)
    bench.empty("wide")
    models = {"epochs": bench.size(1, 5), "lr": {"log": [1e-4, 1e-3]}, "trials": 2}
    space = {"split": _split(len(labels)), "backbone": "imported", "phase_model": models}
    own, mapped = defaultdict(int), 0
    with subprocess.Popen(
        search_command(workspace, space), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as driver:
        while driver.poll() is None:
            time.sleep(0.5)
            with suppress(psutil.Error):
                workers = [p for p in psutil.Process(driver.pid).children(True) if p.name().startswith("ray::Implicit")]
                maps = {worker.pid: worker.memory_maps() for worker in workers}
                mapped = max(mapped, sum(m.pss for each in maps.values() for m in each if m.path.endswith(".npy")))
                for pid, each in maps.items():
                    own[pid] = max(own[pid], sum(m.anonymous for m in each))
    stored = sum(file.stat().st_size for file in workspace.glob("data/features/*.npy"))
    require(driver.returncode == 0 and mapped > stored / 2, f"only {mapped} bytes were shared of {stored}")
    require(max(own.values()) < 1e9, "a trial holds over 1 GB of its own")
    check = f"{len(own)} workers hold {mapped / 1e6:.0f} MB between them of {stored / 1e6:.0f} MB of features"
    yield Row(
        "A trial's own memory, at Cholec80's size", "", f"{max(own.values()) / 1e6:.0f} MB", None, "1,000 MB", check
    )


def length_rows(bench: Bench) -> Iterator[Row]:
    """Peak memory of a new process."""
    view = Backbone(model="test_resnet", weights="random", image_size=64).view
    encoder, model = Encoder(view), bench.empty("model")
    weights = {f"encoder.{name}": tensor for name, tensor in snapshot(encoder).items()}
    untrained_recognizer({}, 1, input="pixels", view=view, width=encoder.width, weights=weights).save(model)
    peaks, lengths = defaultdict(list), bench.size((1, 20), (1,))
    for times in lengths:
        (video,) = footage.videos_folder(folder := bench.empty("footage"), footage.clips(bench), 1, times)
        folder, video, workspace = map(str, (folder, video, bench.empty("long")))
        programs = {
            "prepare": f"import search; search.prepare({folder!r}, 'data', workspace={workspace!r})",
            "predict": f"from cholec.recognizer import Recognizer as R; R.load({str(model)!r}).predict({video!r})",
        }
        for name, program in programs.items():
            peaks[name].append(int(output_of(sys.executable, "-c", program + _PEAK)) / 1000)
    for name, (short, *_) in peaks.items():
        work = f"{name}'s memory, on a video {lengths[-1]} times as long"
        yield Row(
            work, f"{short:.0f} MB", f"{peaks[name][-1]:.0f} MB", None, "The same", "The baseline is 32 s of video"
        )


def _seconds_for(bench: Bench, copies: int) -> float:
    real = real_labels(bench)[: bench.size(80, 3)]
    folder = features_folder(bench.empty("many"), [phases[copy:] for copy in range(copies) for phases in real], 64)
    workspace, section = bench.empty("scaled"), {"epochs": 1, "stages": 1, "layers": 3}
    space = {"split": _split(copies * len(real)), "backbone": "imported"}
    models = PhaseModels.from_section(section, "benchmark")

    def work() -> None:
        search.prepare(folder, "data", workspace=workspace)
        stages = new_search(Workspace.open(workspace), "bench", space, "data", 0, None).stages()
        run_trial(stages, Recipe(source=Source(settings=Backbone(model="imported")), models=models, sweep=Sweep()))

    return timed(work)[0]


def size_rows(bench: Bench) -> Iterator[Row]:
    copies = bench.size(10, 2)
    _, small, large = (_seconds_for(bench, each) for each in (1, 1, copies))  # the first pays for imports
    work = f"prepare and a trial on {copies} times Cholec80's samples"
    check = f"{large / small:.1f} times the time of one Cholec80, on 64 generated features"
    yield Row(work, duration(small), duration(large), None, f"{copies} times", check)
