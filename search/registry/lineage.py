"""Where a version came from and how it scored, which MLflow keeps as the version's tags."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError, field_validator

from cholec.settings import Frozen, digest
from search.registry.packaging import FORMAT

if TYPE_CHECKING:
    from search.results.finalists import Finalist


class Lineage(Frozen):
    """Each field is one tag."""

    format: int = FORMAT
    search: str
    search_id: str
    trial: int
    chosen_by: str
    seed: int
    code_version: str
    data: str
    data_fingerprint: str
    generated: bool
    input: str
    backbone: str
    architecture: str
    phases: str  # their names, with commas between
    sample_rate: float
    objective: float
    baseline_accuracy: float
    validation_videos: str  # their names, with spaces between
    validation_fingerprint: str
    per_video: tuple[float, ...]  # the cascade's accuracy on each validation video
    confirmed_objective: float | None = None  # the mean over fresh seeds, from `cholec confirm`
    folds_objective: float | None = None  # the mean over folds, from `cholec confirm --backbones folds`
    content: str | None = None  # the hash of the packaged model

    @field_validator("per_video", mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value

    @classmethod
    def of(cls, finalist: "Finalist") -> Self:
        """Return the lineage of the model that `finalist` trained, without its confirmed means and content."""
        plan, evaluation = finalist.search.plan, finalist.result.evaluation
        scores = dict(zip(evaluation.videos, evaluation.strategies["cascade"].per_video, strict=True))
        videos = sorted(scores, key=lambda video: plan.data.videos[video].labels)  # one order, whatever the folds
        return cls(
            search=plan.name,
            search_id=plan.id,
            trial=finalist.record.number,
            chosen_by=finalist.chosen_by,
            seed=plan.seed,
            code_version=finalist.record.code_version,
            data=plan.data.name,
            data_fingerprint=plan.fingerprint,
            generated=plan.data.procedure.generated,
            input=finalist.recipe.source.settings.input,
            backbone=finalist.recipe.source.label,
            architecture=finalist.record.group,
            phases=", ".join(plan.data.procedure.phases),
            sample_rate=plan.data.sample_rate,
            objective=finalist.result.objective,
            baseline_accuracy=evaluation.strategies["baseline"].accuracy,
            validation_videos=" ".join(videos),
            validation_fingerprint=digest([plan.data.videos[video].labels for video in videos]),
            per_video=tuple(round(scores[video], 4) for video in videos),
        )

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> Self | None:
        """Read a version's `tags`. Return None for a version that `cholec promote` did not register."""
        try:
            return cls.model_validate(tags)
        except ValidationError:
            return None

    def tags(self) -> dict[str, str]:
        """Return the tags that `from_tags` reads."""
        values = self.model_dump(exclude_none=True)
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}

    def difference_from(self, other: "Lineage") -> str | None:
        """Name what keeps these scores from being compared with those of `other`, or return None if nothing does."""
        if self.input != other.input:
            return "kind of input"
        if self.phases != other.phases:
            return "phases"
        if self.validation_fingerprint != other.validation_fingerprint:
            return "validation videos"
        return None

    def summary(self) -> str:
        """Return the version's description for MLflow's UI, in Markdown."""
        warning = "**Trained on generated data.** " if self.generated else ""
        return (
            f"{warning}A {self.architecture} cascade on `{self.backbone}`: trial {self.trial} of the search "
            f"`{self.search}`. Validation accuracy {self.objective:.1%}, against {self.baseline_accuracy:.1%} for its "
            "baseline; those videos were used to choose it."
        )
