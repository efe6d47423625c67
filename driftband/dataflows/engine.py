"""Runs a Bytewax dataflow, and gives back our own errors unwrapped."""

import gc
from typing import Any

from bytewax.dataflow import Dataflow
from bytewax.run import cli_main

from driftband.errors import DriftbandError

# Batches allocate tens of thousands of short-lived objects with no cycles; the default collector rescans them all.
_GC_THRESHOLDS = (500_000, 20, 20)


def execute(flow: Dataflow, **options: Any) -> None:
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        cli_main(flow, **options)
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, DriftbandError | OSError | KeyboardInterrupt):
                raise cause from None
            cause = cause.__cause__
        raise
    finally:
        gc.set_threshold(*thresholds)
