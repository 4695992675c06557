"""A dry run: the space and data are checked, a few steps are timed here, and the rest is arithmetic."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from statistics import mean

import optuna
import torch
from joblib import cpu_count

from cholec.backbones.settings import Backbone
from cholec.device import cpu_threads
from cholec.errors import InputError
from cholec.settings import Frozen, Tree
from search.errors import SearchError, one_line
from search.plan import Search
from search.planning.levels import backbone_domain, untrained_requests
from search.planning.new_search import new_search
from search.running.resources import Node, Resources
from search.running.timing import Timer
from search.space import distributions
from search.space.definition import backbone_from, phase_models_from
from search.space.reading import SpaceSource, read_space
from search.study.sampling import suggest
from search.workspace.folder import Location, Workspace

_BACKBONE_DRAWS = 2
_PHASE_MODEL_DRAWS = 5


class PlannedTrials(Frozen):
    backbone: int
    phase_model: int


class Hours(Frozen):
    backbones: float  # with their features
    phase_models: float
    total: float


class Estimate(Frozen):
    device: str
    gpus: int
    trials: PlannedTrials
    hours: Hours
    gpu_memory_gb: float
    disk_gb: float
    notices: tuple[str, ...]


@dataclass(frozen=True)
class _FirstLevel:
    resources: Resources
    examples: list[Backbone]  # to be timed
    trials: int  # 0 where nothing trains
    stored: int  # backbones whose features are kept on disk
    rounds: float  # how many backbones' time it takes, with all devices at work


def _drawn(tree: Tree, references: list[Tree], count: int) -> list[Tree]:
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return references + [distributions.draw(tree, partial(suggest, study.ask())) for _ in range(count)]


def _first_level(search: Search, resources: Resources) -> _FirstLevel:
    space = search.space
    if not space.trains_backbones:
        sources = search.plan.borrowed or untrained_requests(search)
        frozen = [source.settings.model_copy(update={"task": "frozen"}) for source in sources]
        return _FirstLevel(resources, frozen, 0, len(frozen), len(frozen) / resources.share("backbone").slots)
    trials, budget = backbone_domain(search).trials, space.backbone_budget
    drawn = _drawn(space.backbone_tree, space.backbone_references, _BACKBONE_DRAWS)
    resources = resources.for_training(space.backbone_extremes, trials)
    slots = resources.share("backbone").slots
    rounds = math.ceil(trials / slots)
    out_of_fold_rounds = budget.out_of_fold_cost(trials) * math.ceil(budget.out_of_fold / slots) / budget.out_of_fold
    out_of_fold_backbones = min(trials, budget.keep) * budget.out_of_fold if budget.out_of_fold > 1 else 0
    examples = [backbone_from(settings) for settings in drawn]
    return _FirstLevel(resources, examples, trials, trials + out_of_fold_backbones, rounds + out_of_fold_rounds)


def _estimate(search: Search, trials: int, gpus: int | None, cpus: int | None) -> Estimate:
    space, stages = search.space, search.stages()
    device = torch.device("cpu") if gpus == 0 else stages.device
    cards = torch.cuda.device_count() if device.type == "cuda" else 0
    first = _first_level(search, Resources([Node(cpus or cpu_count(), cards)], gpu_limit=gpus))
    resources, timer = first.resources, Timer(stages, device)

    distinct = {settings.model_dump_json(): settings for settings in first.examples}
    with cpu_threads(min(resources.share("backbone").cpus, cpu_count())):
        backbones = [timer.backbone(settings) for settings in distinct.values()]
    width = max(cost.width for cost in backbones)
    judging_seconds = timer.phase_models(space.backbone_judge, width).seconds if first.trials else 0
    drawn = _drawn(space.phase_tree, space.phase_references, _PHASE_MODEL_DRAWS)
    models = [timer.phase_models(phase_models_from(settings)[0], width) for settings in drawn]

    share, folds = resources.share("phase_model"), search.plan.folds
    backbone_hours = first.rounds * (mean(cost.seconds for cost in backbones) + judging_seconds) / 3600
    phase_model_hours = math.ceil(trials / share.slots) * folds * mean(cost.seconds for cost in models) / 3600
    card_of_phase_models = max(cost.memory for cost in models) / (share.gpus or 1)
    backbone_disk = first.stored * mean(cost.disk for cost in backbones)
    phase_model_disk = trials * folds * mean(cost.disk for cost in models)
    return Estimate(
        device=torch.cuda.get_device_name() if cards else "cpu",
        gpus=resources.gpus,
        trials=PlannedTrials(backbone=first.trials, phase_model=trials),
        hours=Hours(backbones=backbone_hours, phase_models=phase_model_hours, total=backbone_hours + phase_model_hours),
        gpu_memory_gb=max(card_of_phase_models, *(cost.memory for cost in backbones)) / 1e9,
        disk_gb=(backbone_disk + phase_model_disk) / 1e9,
        notices=search.plan.notices,
    )


def _is_out_of_memory(error: Exception) -> bool:
    """Torch raises a plain RuntimeError where it is the CPU's memory that has run out."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)


def dry_run(
    space: SpaceSource,
    data: str,
    *,
    workspace: Location = None,
    trials: int | None = None,
    overrides: Iterable[str] = (),
    gpus: int | None = None,
    cpus: int | None = None,
) -> Estimate:
    """Return the hours, GPU memory and disk to expect if no trial is pruned and nothing is cached.

    No search is stored. The arguments are those of `run_search`.
    """
    parsed = read_space(space, overrides)
    search = new_search(Workspace.open(workspace), "dry-run", parsed, data)
    try:
        return _estimate(search, trials or parsed.phase_budget.trials, gpus, cpus)
    except (InputError, SearchError):
        raise
    except Exception as error:  # whatever would have failed a trial, a user's architecture included
        if _is_out_of_memory(error):
            raise SearchError(
                "The dry run ran out of memory, and a trial would too. Free the device, or lower image_size, "
                f"batch_size, clip_length or the phase models' sizes. ({one_line(error, 200)})"
            ) from None
        raise SearchError(f"A step failed, and a trial would too: {type(error).__name__}: {one_line(error)}") from None
