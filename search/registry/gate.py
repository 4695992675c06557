"""The rule that keeps an alias from moving to a worse model."""

from cholec.errors import InputError
from search.plan import Search
from search.registry.lineage import Lineage
from search.status.notes import read_confirmation
from search.workspace.folder import Workspace


def with_confirmation(lineage: Lineage, workspace: Workspace) -> Lineage:
    """Return `lineage` with its trial's mean from the latest confirmation of its search in `workspace`.

    That confirmation may be later than the version. It counts even if the search was extended since, which leaves the
    winner open but does not change what was measured for this trial.
    """
    if lineage.search not in workspace.searches():
        return lineage
    search = Search.open(workspace, lineage.search)
    confirmation = read_confirmation(search.folder)
    if confirmation is None or search.plan.id != lineage.search_id:
        return lineage
    field = "folds_objective" if confirmation.backbones == "folds" else "confirmed_objective"
    for finalist in confirmation.finalists:
        if finalist.trial == lineage.trial and finalist.mean is not None:
            return lineage.model_copy(update={field: finalist.mean})
    return lineage


def refuse_step_back(candidate: Lineage, holder: Lineage, name: str) -> None:
    """Raise `InputError` unless the candidate is at least as good as the alias's holder.

    Args:
        candidate: The model that is being promoted.
        holder: The version that the alias names now.
        name: The alias as `MODEL@ALIAS`, for the message.
    """
    difference = candidate.difference_from(holder)
    if difference:
        raise InputError(f"This model cannot be compared with {name}: they differ in their {difference}. Use --force.")
    score, holders_score = _best_shared_scores(candidate, holder)
    if score < holders_score:
        raise InputError(
            f"This model is worse than {name} on the same validation videos: {score:.2%} against "
            f"{holders_score:.2%}. Use --force, or another --alias."
        )


def _best_shared_scores(candidate: Lineage, holder: Lineage) -> tuple[float, float]:
    # A mean over folds covers the search's training videos too, so it compares within that search alone.
    same_search = candidate.search_id == holder.search_id
    if same_search and candidate.folds_objective is not None and holder.folds_objective is not None:
        return candidate.folds_objective, holder.folds_objective
    if candidate.confirmed_objective is not None and holder.confirmed_objective is not None:
        return candidate.confirmed_objective, holder.confirmed_objective
    return candidate.objective, holder.objective
