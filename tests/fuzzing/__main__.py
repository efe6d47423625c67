"""`uv run -m tests.fuzzing TARGET SECONDS [FIRST_SEED]` fuzzes one parser, with bounds checks in its kernels."""

import itertools
import os
import random
import sys
import tempfile
import time
import traceback

name, seconds, first = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else time.time_ns()
with tempfile.TemporaryDirectory() as cache:
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": cache}  # numba's cache takes no account of the checks
    from tests.fuzzing.targets import TARGETS

    failed, deadline = [], None
    for seed in itertools.count(first):
        try:
            TARGETS[name](random.Random(seed))
        except BaseException as error:  # a panic in a library written in Rust is no `Exception`
            if isinstance(error, KeyboardInterrupt):
                raise
            traceback.print_exc()
            failed.append(seed)
        deadline = deadline or time.monotonic() + seconds  # the first round compiles
        if time.monotonic() > deadline or len(failed) == 5:
            break
print(f"{name}: {seed - first + 1:,} rounds in {time.process_time():.0f} s of CPU; failing seeds: {failed}")
sys.exit(bool(failed))
