"""What a prepared dataset holds, for the user to check against what they expected."""

from collections import Counter
from typing import Any

import numpy as np

from cholec.data.dataset import Dataset
from cholec.data.procedure import UNLABELLED
from cholec.data.runs import runs


def summarize(dataset: Dataset) -> dict[str, Any]:
    manifest, names = dataset.manifest, dataset.manifest.procedure.phases
    labels = {video: dataset.phases(video) for video in manifest.videos}
    labelled = {video: phases[phases != UNLABELLED] for video, phases in labels.items()}
    orders = {video: tuple(runs(phases)[0].tolist()) for video, phases in labelled.items()}
    usual = Counter(orders.values()).most_common(1)[0][0]
    counts = np.bincount(np.concatenate(list(labelled.values())), minlength=len(names))
    samples = sum(map(len, labels.values()))
    return {
        "name": manifest.name,
        "generated": manifest.procedure.generated,
        "sample_rate": manifest.sample_rate,
        "samples": samples,
        "unlabelled_samples": samples - int(counts.sum()),
        "hours": samples / manifest.sample_rate / 3600,
        "phase_shares": dict(zip(names, (counts / counts.sum()).tolist(), strict=True)),
        "usual_order": [names[phase] for phase in usual],
        "unusual_orders": {video: [names[p] for p in order] for video, order in orders.items() if order != usual},
        "videos": {
            video: {"samples": entry.samples, "pictures": entry.frames is not None, "tools": entry.has_tools}
            for video, entry in manifest.videos.items()
        },
    }
