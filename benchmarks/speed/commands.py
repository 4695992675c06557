"""Short commands, each in a new process."""

import json
from collections.abc import Iterator

from benchmarks.speed.bench import CHOLEC, Bench, Row, duration, output_of, require, timed

_TMRNET_ACCURACY = 0.869414  # strict, of those files


def rows(bench: Bench) -> Iterator[Row]:
    """Time `--help` and `score`."""
    seconds, printed = timed(lambda: output_of(*CHOLEC, "--help"), bench.size(5, 1))
    require("export-features" in printed, "--help does not list the commands")
    yield Row("cholec --help", "", duration(seconds))

    command = [*CHOLEC, "score", bench.data / "predictions/tmrnet", bench.data / "cholec80-labels", "--json"]
    seconds, printed = timed(lambda: output_of(*command), bench.size(3, 1))
    accuracy = json.loads(printed)["accuracy"]
    require(abs(accuracy - _TMRNET_ACCURACY) < 1e-6, f"the accuracy is {accuracy}")
    yield Row("cholec score, 40 videos", "", duration(seconds), note=f"Accuracy {accuracy:.2%}")
