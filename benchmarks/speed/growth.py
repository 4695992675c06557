"""How memory and time grow with the data."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil

from benchmarks.speed import footage
from benchmarks.speed.bench import CHOLEC, Bench, Row, duration, output_of, prepared, require, timed
from benchmarks.speed.generated import WIDTH, features_folder, real_labels, untrained_recognizer
from benchmarks.speed.phase_models import trial_accuracy
from cholec.backbones.settings import Backbone

_PRINT_PEAK_KB = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
_MOST_GROWTH = 1.25  # of the peak memory, on a much longer video


def _watch_workers(driver: subprocess.Popen) -> tuple[dict[int, int], int]:
    """Return each worker's most private bytes, and the most bytes of feature files that all had mapped at once.

    A shared page counts in each process by its share, so the sum is what the machine holds.
    """
    private: dict[int, int] = defaultdict(int)
    most_mapped = 0
    while driver.poll() is None:
        time.sleep(0.5)
        with suppress(psutil.Error):  # a worker has just ended
            mapped = 0
            for process in psutil.Process(driver.pid).children(recursive=True):
                if process.name().startswith("ray::Implicit"):
                    maps = process.memory_maps()
                    mapped += sum(each.pss for each in maps if each.path.endswith(".npy"))
                    private[process.pid] = max(private[process.pid], sum(each.anonymous for each in maps))
            most_mapped = max(most_mapped, mapped)
    return private, most_mapped


def sharing_rows(bench: Bench) -> Iterator[Row]:
    """Measure the memory of two trials at once."""
    labels = real_labels(bench, bench.size(80, 3))
    workspace = bench.empty("sharing")
    prepared(features_folder(bench.empty("wide"), labels, WIDTH), workspace)
    bench.empty("wide")
    validating = max(1, len(labels) // 10)
    space = {
        "split": f"{len(labels) - validating}/{validating}/0",
        "backbone": "imported",
        "phase_model": {"epochs": bench.size(1, 5), "lr": {"log": [1e-4, 1e-3]}, "trials": 2},
    }
    space_file = bench.folder / "sharing.yaml"
    space_file.write_text(json.dumps(space))
    command = [*CHOLEC, "search", space_file, "--data=data", "--name=bench", f"--workspace={workspace}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        private, mapped = _watch_workers(driver)

    stored = sum(file.stat().st_size for file in workspace.glob("data/features/*.npy"))
    require(driver.returncode == 0, f"the search failed; see `cholec logs bench --workspace {workspace}`")
    require(len(private) > 1, "only one worker ran, so there was nothing to share")
    require(stored / 2 < mapped < 1.1 * stored, f"the workers had {mapped} bytes mapped, for {stored} of features")
    note = f"{len(private)} workers hold {mapped / 1e6:.0f} MB between them of {stored / 1e6:.0f} MB of features"
    yield Row("A trial's own memory, at Cholec80's size", "", f"{max(private.values()) / 1e6:.0f} MB", note=note)


def _peak_megabytes(bench: Bench, command: str, times: int) -> float:
    """Run `prepare` or `predict` in a new process, on a video that repeats a clip so many times."""
    folder = bench.empty("footage")
    (video,) = footage.videos_folder(folder, footage.clips(bench), 1, times)
    if command == "prepare":
        program = "import search, sys; search.prepare(sys.argv[1], 'data', workspace=sys.argv[2])"
        arguments = folder, bench.empty("long")
    else:
        program = "import cholec.recognizer as r, sys; r.Recognizer.load(sys.argv[1]).predict(sys.argv[2])"
        arguments = bench.folder / "model", video
    return int(output_of(sys.executable, "-c", f"{program}; {_PRINT_PEAK_KB}", *arguments)) / 1000


def length_rows(bench: Bench) -> Iterator[Row]:
    """Measure the peak memory on a short video and on a long one."""
    untrained_recognizer(Backbone(model="test_resnet", image_size=64).view).save(bench.empty("model"))
    times = bench.size(20, 2)
    for command in ("prepare", "predict"):
        short, long = _peak_megabytes(bench, command, 1), _peak_megabytes(bench, command, times)
        require(long < _MOST_GROWTH * short, f"{command}'s memory grew from {short:.0f} to {long:.0f} MB")
        work = f"{command}'s memory, on a video {times} times as long"
        yield Row(work, f"{short:.0f} MB", f"{long:.0f} MB", note="The baseline is 32 s of video")


def _seconds_for(bench: Bench, copies: int) -> float:
    real = real_labels(bench, bench.size(80, 2))
    labels = []
    for copy in range(copies):
        labels += [phases[copy:] for phases in real]  # so that no two videos are the same
    folder = features_folder(bench.empty("many"), labels, 64)

    def work() -> None:
        dataset = prepared(folder, bench.empty("scaled"))
        trial_accuracy(bench, dataset, {"epochs": 1, "stages": 1, "layers": 3}, max(1, len(labels) // 10))

    return timed(work)[0]


def size_rows(bench: Bench) -> Iterator[Row]:
    """Time `prepare` and a trial on Cholec80's number of samples, and on many times that."""
    copies = bench.size(10, 2)
    _seconds_for(bench, 1)  # pays for imports
    small, large = _seconds_for(bench, 1), _seconds_for(bench, copies)
    work = f"prepare and a trial on {copies} times Cholec80's samples"
    note = f"{large / small:.1f} times the time of one Cholec80, on 64 generated features"
    yield Row(work, duration(small), duration(large), note=note)
