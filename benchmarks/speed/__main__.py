"""Prints the table of docs/performance.md. Run it alone on the machine."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import commands, growth, phase_models, pictures
from benchmarks.speed.bench import Bench, Row
from search.report.tables import Table

PARTS = {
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
    """Return the rows of one `part`, which is run unless the folder of `bench` holds them already."""

    def measure() -> list[dict]:
        return [asdict(row) for row in PARTS[part](bench)]

    return [Row(**row) for row in bench.kept(f"{part}-rows", measure)]


def _cells(row: Row) -> list[str]:
    ratio = ""
    if row.ratio is not None:
        ratio = f"{row.ratio:.0f}x" if row.ratio >= 100 else f"{row.ratio:.1f}x"
    return [row.work, row.baseline, row.ours, ratio, row.note]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data", type=Path, help="holds cholec80-labels/, cholec80-six/, clips/ and predictions/")
    parser.add_argument("folder", type=Path, help="for its files; what was measured there is not measured again")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="tiny sizes: checks results, and its times mean nothing")
    options = parser.parse_args()
    folder = options.folder / "quick" if options.quick else options.folder
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data.absolute(), folder.absolute(), options.quick)
    rows = []
    for part in options.only:
        print(f"Measuring {part}", file=sys.stderr)
        rows += measured(bench, part)
    print(Table("", ["Work", "Baseline", "Ours", "Ratio", "Results"], [_cells(row) for row in rows]).markdown())


if __name__ == "__main__":
    main()
