import pytest

from cholec.errors import InputError
from cholec.temporal.network import PhaseModels
from cholec.temporal.reading import Reading
from tests.cholec.temporal.networks import network


def test_transition_models_follow_the_baseline_unless_told_otherwise():
    section = {"architecture": "lstm", "hidden": 9, "lr": 0.1}
    alike = PhaseModels.from_section(section | {"transition": {"epochs": 3}}, "test")
    assert alike.transition == network(**section, epochs=3)
    clipped = PhaseModels.from_section({"stride": 2, "memory": "both", "transition": {"context": "clip"}}, "test")
    assert clipped.transition.reading == Reading(stride=2)
    other = PhaseModels.from_section(section | {"transition": {"architecture": "tecno", "context": "clip"}}, "test")
    assert (other.transition, other.context) == (network(lr=0.1), "clip")


@pytest.mark.parametrize("written", [False, True, 0, 1, "", "none", [], ["clip"]], ids=repr)
def test_transition_models_cannot_be_switched_off(written):
    with pytest.raises(InputError, match=r"test\.transition: expected settings.*always trained"):
        PhaseModels.from_section({"transition": written}, "test")


@pytest.mark.parametrize("written", [None, {}])
def test_an_empty_transition_section_changes_nothing(written):
    assert PhaseModels.from_section({"transition": written}, "test") == PhaseModels.from_section({}, "test")


def test_every_setting_under_an_architectures_name_takes_effect():
    transition = {"architecture": {"gru": {"lr": 0.5, "stride": 2, "context": "clip"}}}
    section = {"architecture": {"lstm": {"hidden": 9, "ensemble": 3, "transition": transition}}}
    models = PhaseModels.from_section(section, "test")
    assert (models.baseline, models.ensemble) == (network(architecture="lstm", hidden=9), 3)
    assert (models.transition, models.context) == (network(architecture="gru", lr=0.5, stride=2), "clip")


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"architecture": {"lstm": 128}}, "test.architecture.lstm: expected its settings"),
        ({"architecture": {"lstm": False}}, "test.architecture.lstm: expected its settings"),
        ({"architecture": {"lstm": {"trials": 3}}}, "'trials' belongs directly under test"),
        ({"epochs": True}, r"test.epochs: expected a number \(got true\)"),
        ({"ensemble": True}, "test.ensemble: expected a number"),
        ({"architecture": "trans_svnet", "tecno": {"dropout": False}}, "test.tecno.dropout: expected a number"),
    ],
    ids=str,
)
def test_what_would_be_ignored_or_misread_is_refused(section, message):
    with pytest.raises(InputError, match=message):
        PhaseModels.from_section(section, "test", ("trials",))


@pytest.mark.parametrize(
    "section",
    [
        {"loss_stride": 1},
        {"architecture": "trans_svnet", "tecno": {"loss_stride": 1}},
        {"transition": {"loss_stride": "auto"}},
    ],
    ids=str,
)
def test_loss_stride_is_refused_with_the_upgrade_step(section):
    with pytest.raises(InputError, match=r"'loss_stride' is no longer a setting\. Delete that line"):
        PhaseModels.from_section(section, "test")
