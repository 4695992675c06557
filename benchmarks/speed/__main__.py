"""Prints the table of docs/performance.md. Run it alone on the machine; the whole takes 75 minutes on 2 cores."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import commands, growth, phase_models, pictures, race, searches
from benchmarks.speed.bench import Bench, Row
from search.report.tables import Table

PARTS = {
    "race": race.rows,
    "list": searches.list_rows,
    "empty": searches.empty_rows,
    "trial": phase_models.trial_rows,
    "sweep": phase_models.sweep_rows,
    "prepare": pictures.prepare_rows,
    "backbone": pictures.backbone_rows,
    "stream": phase_models.stream_rows,
    "commands": commands.rows,
    "sharing": growth.sharing_rows,
    "length": growth.length_rows,
    "size": growth.size_rows,
}


def measured(bench: Bench, part: str) -> list[Row]:
    return [Row(**row) for row in bench.kept(f"{part}-rows", lambda: list(map(asdict, PARTS[part](bench))))]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data", type=Path, help="holds cholec80-labels/, cholec80-six/, clips/ and predictions/")
    parser.add_argument("folder", type=Path, help="for its files; what was measured there is not measured again")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="tiny sizes: checks results, and its times mean nothing")
    options = parser.parse_args()
    folder = (options.folder / "quick" if options.quick else options.folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    bench, lines = Bench(options.data.absolute(), folder, options.quick), []
    for part in options.only:
        print(f"Measuring {part}", file=sys.stderr)
        for row in measured(bench, part):
            ratio = "" if row.ratio is None else f"{row.ratio:.{0 if row.ratio >= 100 else 1}f}x"
            lines.append([row.work, row.baseline, row.ours, ratio, row.target, row.check])
    print(Table("", ["Work", "Baseline", "Ours", "Ratio", "Target", "Check"], lines).markdown())


if __name__ == "__main__":
    main()
