"""Putting off Ctrl-C and SIGTERM until a short piece of bookkeeping is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Deliver an interrupt only when the block ends.

    Within pydantic's callbacks, a KeyboardInterrupt would be turned into an ordinary error, and fail the search.
    """
    if threading.current_thread() is not threading.main_thread():  # the only one that signals interrupt
        yield
        return
    received: list[int] = []
    handlers = {}
    for kind in (signal.SIGINT, signal.SIGTERM):
        if callable(signal.getsignal(kind)):
            handlers[kind] = signal.signal(kind, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        for kind, handler in handlers.items():
            signal.signal(kind, handler)
        if received:
            signal.raise_signal(received[0])
