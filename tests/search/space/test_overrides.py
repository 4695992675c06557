import pytest

from cholec.errors import InputError
from search.space import distributions
from search.space.definition import phase_models_from
from search.space.reading import read_space


def test_set_reaches_reference_trials_and_named_options():
    space = read_space(
        "tool-features-rnn", ["phase_model.lr=0.5", "backbone.epochs=1", "phase_model.transition.epochs=2"]
    )
    for drawn in [*space.phase_references, *distributions.extremes(space.phase_tree)]:
        models = phase_models_from(drawn)[0]
        assert (models.baseline.training.lr, models.transition.training.epochs, models.context) == (0.5, 2, "clip")
    assert {backbone.epochs for backbone in space.backbone_extremes} == {1}


def drawn_models(name, *overrides):
    space = read_space(name, overrides)
    return [
        phase_models_from(drawn)[0] for drawn in [*space.phase_references, *distributions.extremes(space.phase_tree)]
    ]


@pytest.mark.parametrize("key", ["hidden", "architecture.lstm.hidden", "architecture.choice.lstm.hidden"])
def test_set_changes_one_architectures_setting_and_keeps_the_rest(key):
    networks = [models.baseline for models in drawn_models("six-videos", f"phase_model.{key}=128")]
    assert {network.name for network in networks} == {"tecno", "lstm"}
    own = {(n.architecture.hidden, n.architecture.sequence_length) for n in networks if n.name == "lstm"}
    assert own == {(128, 25), (128, 50)}


def test_set_keeps_a_picked_options_settings_and_nested_ones_and_takes_distributions():
    backbones = read_space("full-4xt4", ["backbone.optimizer=sgd"]).backbone_extremes
    assert {backbone.optimizer for backbone in backbones} == {"sgd"}
    assert min(backbone.lr for backbone in backbones) == 1e-3
    reference, *others = drawn_models(
        "cascade-paper", "phase_model.transition.epochs=2", "phase_model.lr={choice: [0.5]}"
    )
    assert (reference.transition.training.epochs, reference.context, reference.baseline.training.lr) == (
        2,
        "clip",
        1e-3,
    )
    assert {models.baseline.training.lr for models in others} == {0.5}
    with pytest.raises(InputError, match="no part 'gru'"):
        read_space("tool-signals", ["phase_model.architecture.gru.hidden=1"])
