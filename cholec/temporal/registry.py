"""Architectures by name. Spaces and the shared tests pick up whatever is listed here."""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

from cholec.errors import InputError, suggestion
from cholec.files.carried_code import public_name
from cholec.temporal.base import Architecture
from cholec.temporal.min_gru import MinGRU
from cholec.temporal.recurrent import GRU, LSTM, RNN
from cholec.temporal.tecno import TeCNO
from cholec.temporal.trans_svnet import TransSVNet

ARCHITECTURES: dict[str, type[Architecture]] = {
    "rnn": RNN,
    "gru": GRU,
    "lstm": LSTM,
    "min_gru": MinGRU,
    "tecno": TeCNO,
    "trans_svnet": TransSVNet,
}
Importer = Callable[[str], ModuleType]
_importer: ContextVar[Importer] = ContextVar("importer", default=importlib.import_module)


@contextmanager
def plug_ins_from(importer: Importer) -> Iterator[None]:
    """Within the block, import users' architectures with `importer`. A registered model has its own copy of them."""
    before = _importer.set(importer)
    try:
        yield
    finally:
        _importer.reset(before)


def architecture_named(name: object, where: str = "architecture") -> type[Architecture]:
    """Return the class for `name`, which is in the list or is `module:Class` in a user's own package.

    `where` is the key that messages start with.
    """
    if isinstance(name, str) and re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        module, _, class_name = name.partition(":")
        try:
            found = getattr(_importer.get()(module), class_name)
        except Exception as error:  # importing runs the user's code, which may raise anything
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{where}: cannot import '{name}' ({cause}). Install or mend its package.") from None
        if not isinstance(found, type) or not issubclass(found, Architecture):
            raise InputError(f"{where}: '{name}' is not a subclass of cholec.temporal.base.Architecture.")
        return found
    if not isinstance(name, str) or name not in ARCHITECTURES:
        raise InputError(f"{where}: unknown architecture '{name}'. {suggestion(name, ARCHITECTURES)}")
    return ARCHITECTURES[name]


def name_of(architecture: Architecture) -> str:
    """Return the name by which `architecture_named` finds the class of `architecture`."""
    kind = type(architecture)
    for name, built_in in ARCHITECTURES.items():
        if built_in is kind:
            return name
    return f"{public_name(kind.__module__)}:{kind.__name__}"
