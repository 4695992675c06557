"""Refusing to score anything on videos that trained or chose it."""

from dataclasses import dataclass, field
from itertools import combinations

from cholec.data.dataset import Dataset, Manifest
from cholec.data.runs import runs
from cholec.data.splits import PARTS, Split, select
from cholec.errors import InputError
from search.plan import Plan, Search
from search.workspace.datasets import load_dataset


@dataclass(frozen=True)
class Exposure:
    """The marks of the videos that something from outside a search has seen."""

    trained_on: frozenset[str] = field(default_factory=frozenset)
    seen: frozenset[str] = field(default_factory=frozenset)  # in training, or in being chosen

    def __or__(self, other: "Exposure") -> "Exposure":
        return Exposure(self.trained_on | other.trained_on, self.seen | other.seen)


def exposure_of_imported_features(data: Manifest) -> Exposure:
    """Return what the dataset.yaml of `data` says that its features have seen."""

    def marks(key: str) -> frozenset[str]:
        videos = select(getattr(data.procedure, key), list(data.videos), key, data.procedure.groups)
        return frozenset(mark for video in videos for mark in data.marks(video))

    trained_on = marks("features_trained_on")
    return Exposure(trained_on, trained_on | marks("features_chosen_on"))


def refuse_copies(dataset: Dataset, split: Split) -> None:
    """Refuse a `split` that has one surgery of `dataset` in two of its parts, under whatever names.

    A copy that was encoded again has other pictures, but its phases change at the same moments.
    """
    videos = dataset.manifest.videos
    for one_part, other_part in combinations(PARTS, 2):
        by_content = {}
        by_timing = {}
        for name in getattr(split, one_part):
            by_content[videos[name].frames or videos[name].features or videos[name].labels] = name
            by_timing[videos[name].timing] = name
        for name in getattr(split, other_part):
            video = videos[name]
            twin = by_content.get(video.frames or video.features or video.labels)
            cause = "their content is the same"
            if not twin and video.timing in by_timing and _changes_phase(dataset, by_timing[video.timing]):
                twin = by_timing[video.timing]
                cause = "their phases change at the very same moments, so they are one surgery or share one annotation"
            if twin:
                raise InputError(f"split: {twin} ({one_part}) and {name} ({other_part}) overlap: {cause}.")


def _changes_phase(dataset: Dataset, video: str) -> bool:
    """Clips of a single phase may well be equally long. `video` is never a test video, as those come last."""
    phases, _, _ = runs(dataset.phases(video))
    return len(phases) > 1


def refuse_exposure(plan: Plan, exposure: Exposure) -> None:
    """Refuse a `plan` that tests on a video of `exposure`, or validates on one that was trained on."""
    for video in plan.split.test:
        if plan.data.marks(video) & exposure.seen:
            raise InputError(
                f"The test video {video} was used to train or choose this search's backbone, features or warm start. "
                "Test on other videos."
            )
    for video in plan.validation_videos:
        if plan.data.marks(video) & exposure.trained_on:
            remedy = "Use folds: 1" if video in plan.split.train else "Validate on other videos"
            raise InputError(f"The backbone or features trained on {video}, so they cannot be scored on it. {remedy}.")


def refuse_leaks_stated_since(search: Search) -> None:
    """Check the imported features of `search` again, as their dataset.yaml may have been corrected since it began."""
    plan = search.plan
    if plan.data.name not in search.workspace.datasets():
        return
    present = load_dataset(search.workspace, plan.data.name).manifest
    features_now = {video.features for video in present.videos.values()}
    if any(video.features in features_now for video in plan.data.videos.values()):
        refuse_exposure(plan, Exposure(seen=exposure_of_imported_features(present).seen))
