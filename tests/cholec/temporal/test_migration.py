import pytest

from cholec.temporal.migration import without_loss_stride
from cholec.temporal.network import Network
from cholec.temporal.recurrent import GRU
from cholec.temporal.tecno import TeCNO
from tests.cholec.temporal.networks import network


class Deeper(TeCNO):
    layers: int = 10


class Declares(GRU):
    loss_stride: int = 3


def stored(name, settings):
    return network().document() | {"architecture": {name: settings}}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("tecno", {"layers": 3, "loss_stride": "auto"}, {"layers": 3}),
        ("trans_svnet", {"loss_stride": 1, "tecno": {"layers": 3, "loss_stride": 8}}, {"tecno": {"layers": 3}}),
        ("lstm", {"hidden": 5}, {"hidden": 5}),
        (f"{__name__}:Deeper", {"loss_stride": "auto"}, {}),
        (f"{__name__}:Declares", {"loss_stride": 5}, {"loss_stride": 5}),
    ],
)
def test_only_the_built_in_setting_is_removed_at_any_depth(name, old, new):
    migrated = without_loss_stride({"loss_stride": 1, "models": {"companions": [stored(name, old)]}})
    assert migrated == {"loss_stride": 1, "models": {"companions": [stored(name, new)]}}
    assert Network.model_validate(migrated["models"]["companions"][0]) == network(architecture=name, **new)


def test_a_missing_plug_in_is_left_for_validation_to_report():
    old = stored("no_such_package:Model", {"loss_stride": 2})
    assert without_loss_stride(old) == old
