"""Architectures by name. Spaces and the shared tests pick up whatever is listed here."""

from cholec.errors import InputError, suggestion
from cholec.temporal.base import Architecture
from cholec.temporal.recurrent import GRU, LSTM, RNN
from cholec.temporal.tecno import TeCNO
from cholec.temporal.trans_svnet import TransSVNet

ARCHITECTURES: dict[str, type[Architecture]] = {
    "rnn": RNN,
    "gru": GRU,
    "lstm": LSTM,
    "tecno": TeCNO,
    "trans_svnet": TransSVNet,
}


def architecture_named(name: object, where: str = "architecture") -> type[Architecture]:
    if not isinstance(name, str) or name not in ARCHITECTURES:
        raise InputError(f"{where}: unknown architecture '{name}'. {suggestion(name, ARCHITECTURES)}")
    return ARCHITECTURES[name]
