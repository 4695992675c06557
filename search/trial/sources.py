"""Where a trial's features come from: first as they are asked for, and then as they were made."""

from cholec.backbones.settings import Backbone
from cholec.device import Precision
from cholec.settings import Document, Settings


class FeatureRequest(Settings):
    """Features as a space asks for them. Under another seed or split, the same request trains another backbone."""

    settings: Backbone
    weights: str | None = None  # the starting weights' file in the workspace
    out_of_fold: int = 1  # above 1, each training video's features come from a backbone that did not train on it
    reference: bool = False

    @property
    def request(self) -> "FeatureRequest":
        return self

    @property
    def label(self) -> str:
        if self.settings.input != "pixels":
            return self.settings.model
        suffix = ", out of fold" if self.out_of_fold > 1 else ""
        return f"{self.settings.model} ({self.settings.task}{suffix})"


class TrainedBackbone(Settings):
    """What it takes to find a backbone in the cache, or to train the same one again."""

    key: str
    seed: int
    threads: int  # on a CPU, another number gives another result


class MadeFeatures(Settings):
    """Features that exist. Every trial that names them reads the very same ones, whatever its own seed."""

    request: FeatureRequest
    precision: Precision
    backbone: TrainedBackbone | None = None  # None where nothing was trained

    @property
    def settings(self) -> Backbone:
        return self.request.settings

    @property
    def label(self) -> str:
        return self.request.label

    def made_out_of_fold(self, count: int) -> "MadeFeatures":
        """Return this backbone's features with the training videos' made out of fold, in `count` parts."""
        request = self.request.model_copy(update={"out_of_fold": count, "reference": False})
        return self.model_copy(update={"request": request})


Source = FeatureRequest | MadeFeatures


def for_retraining(source: Source) -> Source:
    """Return `source` without its trained backbone, so that another seed or split trains its own."""
    return source.request if source.settings.trains else source


def migrated_source(stored: Document) -> Document:
    """Convert a `stored` source of format 1, which held the request and what was made in one flat mapping."""
    request = {name: stored[name] for name in ("settings", "weights", "reference")} | {"out_of_fold": stored["folds"]}
    if stored["precision"] is None:
        return request
    backbone = {name: stored[name] for name in ("key", "seed", "threads")} if stored["key"] else None
    return {"request": request, "precision": stored["precision"], "backbone": backbone}
