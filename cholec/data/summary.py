"""What a prepared dataset holds, for the user to check against what they expected."""

from collections import Counter

import numpy as np

from cholec.data.dataset import Dataset
from cholec.data.findings import PartReading
from cholec.data.procedure import UNLABELLED
from cholec.data.runs import runs
from cholec.settings import Frozen


class VideoParts(Frozen):
    """What a dataset has for one video."""

    samples: int
    unlabelled_samples: int
    pictures: bool
    tools: bool
    features: bool


class DatasetSummary(Frozen):
    """The result of `prepare`."""

    name: str
    generated: bool
    sample_rate: float
    samples: int
    unlabelled_samples: int
    hours: float
    phase_samples: dict[str, int]
    phase_shares: dict[str, float]
    usual_order: list[str]
    unusual_orders: dict[str, list[str]]
    videos: dict[str, VideoParts]
    groups: dict[str, tuple[str, ...]]
    read: list[PartReading]
    notes: list[str]


def summarize(dataset: Dataset, read: list[PartReading], notes: list[str]) -> DatasetSummary:
    """Count the phases of a dataset, and find the orders in which they come.

    Args:
        dataset: The dataset.
        read: How its parts were read.
        notes: What was left out or filled in.
    """
    manifest, names = dataset.manifest, dataset.manifest.procedure.phases
    counts = np.zeros(len(names), int)
    orders, videos = {}, {}
    for video, entry in manifest.videos.items():
        phases = dataset.phases(video)
        labelled = phases[phases != UNLABELLED]
        counts += np.bincount(labelled, minlength=len(names))
        orders[video] = tuple(names[phase] for phase in runs(labelled)[0])
        videos[video] = VideoParts(
            samples=entry.samples,
            unlabelled_samples=len(phases) - len(labelled),
            pictures=entry.frames is not None,
            tools=entry.has_tools,
            features=entry.features is not None,
        )
    usual_order = Counter(orders.values()).most_common(1)[0][0]
    samples = sum(parts.samples for parts in videos.values())
    return DatasetSummary(
        name=manifest.name,
        generated=manifest.procedure.generated,
        sample_rate=manifest.sample_rate,
        samples=samples,
        unlabelled_samples=samples - int(counts.sum()),
        hours=samples / manifest.sample_rate / 3600,
        phase_samples=dict(zip(names, counts.tolist(), strict=True)),
        phase_shares=dict(zip(names, (counts / counts.sum()).tolist(), strict=True)),
        usual_order=list(usual_order),
        unusual_orders={video: list(order) for video, order in orders.items() if order != usual_order},
        videos=videos,
        groups=manifest.procedure.groups,
        read=read,
        notes=notes,
    )
