import signal

import pytest
from pydantic import BaseModel, field_serializer

from search.running.interrupts import uninterrupted


class Interrupted(BaseModel):
    value: int = 1

    @field_serializer("value")
    def _as_ctrl_c_arrives(self, value):
        signal.raise_signal(signal.SIGINT)
        return value


def test_ctrl_c_while_a_record_is_written_comes_afterwards_and_as_itself():
    before, written = signal.signal(signal.SIGINT, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt), uninterrupted():
            written.append(Interrupted().model_dump_json())
    finally:
        signal.signal(signal.SIGINT, before)
    assert written == ['{"value":1}']
