"""Ctrl-C and SIGTERM both end a run at once, as a `KeyboardInterrupt`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightning import Callback, LightningModule, Trainer


class StopOnSigterm(Callback):
    """Replace Lightning's handler, which broadcasts out of turn and can leave DDP hanging."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Lightning restores it

    on_validation_start = on_test_start = on_train_start


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """For a process that starts runs, so that it can stop them before it ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Undo what Lightning makes of an interrupt: it exits, and leaves Ctrl-C ignored."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from stop
