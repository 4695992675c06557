"""Do clips and out-of-fold features narrow the gap between training videos and others? On the six real videos.

Usage: python -m benchmarks.unseen_features FOLDER WORKSPACE
"""

import sys

import numpy as np

import search
from cholec.data.dataset import Dataset
from cholec.metrics.protocols import accuracy
from search.plan import Search
from search.report.tables import Table, percent
from search.study.storage import ranked, read_records
from search.trial.backbones import ready_backbone
from search.trial.features import Features, features_of
from search.workspace.folder import Workspace

_METHODS = {"stride": 2, "time_warp": 0.7, "schedule": "cosine", "keep_epoch": "last", "feature_dropout": 0.3}
SPACE = {
    "split": {"train": "1-4", "val": 5},
    "sampler": "grid",
    "backbone": {
        "model": "mobilenetv3_small_100.lamb_in1k",
        "task": "both",
        "tool_weight": 20,
        "clip_length": {"choice": [1, 4]},
        "out_of_fold": 4,
        "image_size": 96,
        "batch_size": 32,
        "lr": 3e-4,
        "head_lr_multiple": 3,
        "schedule": "cosine",
        "epochs": 2,
        "pruning": False,
        "scored_by": {"epochs": 1, "layers": 1},
    },
    "phase_model": _METHODS
    | {
        "trials": 100,
        "ensemble": 2,
        "epochs": 40,
        "lr": 2e-3,
        "pruning": False,
        "architecture": {"choice": {"tecno": {"stages": 1, "layers": 6}, "min_gru": {}}},
        "memory": {"choice": ["none", "both"]},
        "transition": {"epochs": 10},
    },
    "cascade": {"buffer_size": {"sweep": [1, 10, 25]}},
}


def _head_accuracy(features: Features, dataset: Dataset, videos: tuple[str, ...]) -> float:
    weights = features.backbone.weights()
    matrix, bias = weights["heads.phase.0.weight"].numpy(), weights["heads.phase.0.bias"].numpy()
    scores = []
    for video in videos:
        logits = features[video] @ matrix.T + bias
        scores.append(accuracy(logits.argmax(axis=1), dataset.phases(video)))
    return float(np.mean(scores))


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "six", workspace=workspace)
    search.run_search(SPACE, "six", "unseen", workspace=workspace)
    done = Search.open(Workspace.open(workspace), "unseen")
    stages, records, rows = done.stages(), ranked(read_records(done, "phase_model")), []
    for source in sorted(done.plan.backbones, key=lambda each: (each.settings.clip_length, each.request.out_of_fold)):
        features = features_of(stages, ready_backbone(stages, source))
        by_head = [
            _head_accuracy(features, stages.dataset, videos) for videos in (stages.split.train, stages.split.val)
        ]
        results = [record.outcome.result for record in records if record.recipe.source == source]
        alone = [result.own_accuracy for result in results]
        baselines = [result.evaluation.strategies["baseline"].accuracy for result in results]
        name = "Clips" if source.settings.clip_length > 1 else "Frames"
        if source.request.out_of_fold > 1:
            name += ", out of fold"
        rows.append([name, *(percent(score, 1) for score in (*by_head, np.mean(alone), np.mean(baselines)))])
    header = ["Features", "Head: training videos %", "Head: video 5 %", "Phase models: video 5 %", "Ensembles %"]
    print(Table("", header, rows).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
