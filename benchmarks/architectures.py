"""Five architectures on the tool-signal track's validation videos.

Usage: python -m benchmarks.architectures FOLDER WORKSPACE
"""

import sys

import search
from search.plan import Search
from search.report.tables import Table, paper_tables, percent
from search.study.storage import read_records
from search.workspace.folder import Workspace

TRAINING = {"epochs": 12, "lr": 3e-3, "schedule": "cosine"}
HEAD = {"architecture": "trans_svnet", "epochs": 2, "lr": 1e-3, "schedule": "constant", "tecno_training": TRAINING}
REFERENCES = [
    {"architecture": "tecno"},
    HEAD,
    {"architecture": "gru"},
    {"architecture": "lstm"},
    {"architecture": "rnn"},
]
SPACE = {"backbone": "tool_signals", "phase_model": TRAINING | {"trials": 5, "reference": REFERENCES}}
COLUMNS = {
    "baseline": "Baseline",
    "transition": "Transition-based",
    "confidence": "Confidence-based",
    "cascade": "Cascade",
}


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "labels", workspace=workspace)
    search.run_search(SPACE, "labels", "architectures", workspace=workspace)
    done = Search.open(Workspace.open(workspace), "architectures")
    results = {record.group: record.outcome.result for record in read_records(done, "phase_model")}
    rows = []
    for name, result in results.items():
        scores = result.evaluation.strategies
        accuracies = [percent(scores[column].accuracy, 1) for column in COLUMNS]
        rows.append([name, *accuracies, percent(scores["cascade"].transition_share, 1), f"{result.temperature:.2f}"])
    header = ["Architecture", *(f"{title} %" for title in COLUMNS.values()), "Decided by transitions %", "Temperature"]
    tecno = paper_tables(results["tecno"].evaluation, done.plan.data.procedure.phases)
    print(*(table.markdown() for table in [Table("", header, rows), *tecno]), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
