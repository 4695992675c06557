"""Does fine-tuning help on the six real videos? Usage: python -m benchmarks.backbones FOLDER WORKSPACE"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import search
from cholec.metrics.tools import tool_scores
from search.plan import Search
from search.report.tables import Table, percent
from search.study.storage import read_records
from search.trial.backbones import ready_backbone
from search.trial.features import features_of
from search.workspace.folder import Workspace

RUNS = {
    "frozen": {"task": "frozen"},
    "phase": {"task": "phase"},
    "tools": {"task": "tools"},
    "both": {"task": "both"},
    "both, tool_weight 20": {"task": "both", "tool_weight": 20},
}
SPACE = {
    "split": {"train": "1-4", "val": 5},
    "backbone": {
        "model": "mobilenetv3_small_100.lamb_in1k",
        "trials": len(RUNS),
        "reference": list(RUNS.values()),
        "image_size": 160,
        "batch_size": 32,
        "optimizer": "adamw",
        "lr": 5e-4,
        "head_lr_multiple": 3,
        "schedule": "cosine",
        "epochs": 5,
        "pruning": False,
        "scored_by": {"epochs": 1},
    },
    "phase_model": {"trials": 1, "epochs": 1},
}


def probe(features, dataset, split) -> tuple[float, float, float]:
    """Return the training and validation phase accuracy, and the validation tool mAP, of logistic regressions."""

    def stacked(read, videos):
        return np.concatenate([read(video) for video in videos]).astype(np.float32)

    train, val = (stacked(features.__getitem__, videos) for videos in (split.train, split.val))
    tools = stacked(dataset.tools, split.train)
    known = tools[:, 0] >= 0

    def fit(rows, labels):
        return make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000)).fit(rows, labels)

    labels = stacked(dataset.phases, split.train)
    phases = fit(train, labels)
    accuracies = phases.score(train, labels), phases.score(val, stacked(dataset.phases, split.val))
    logits = np.stack([fit(train[known], present).decision_function(val) for present in tools[known].T], axis=1)
    return *accuracies, tool_scores(logits, stacked(dataset.tools, split.val))["tool_map"]


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "six", workspace=workspace)
    search.run_search(SPACE, "six", "fine-tuning", workspace=workspace)
    done = Search.open(Workspace.open(workspace), "fine-tuning")
    stages, rows = done.stages(), []
    for name, record in zip(RUNS, read_records(done, "backbone"), strict=True):
        result = record.outcome.result
        heads = result.backbone_epoch.metrics if result.backbone_epoch else {}
        probed = probe(features_of(stages, ready_backbone(stages, result.source)), stages.dataset, stages.split)
        scores = [*probed, heads.get("phase_accuracy"), heads.get("tool_map")]
        rows.append([name, *(percent(score, 1) for score in scores)])
    header = [
        "Task",
        "Probe: phase, training videos %",
        "Probe: phase %",
        "Probe: tool mAP",
        "Own head: phase %",
        "Own head: tool mAP",
    ]
    print(Table("", header, rows).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
