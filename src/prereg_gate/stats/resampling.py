"""Random draws that are the same on every machine.

numpy guarantees the raw stream of PCG64 for a seed, but not what `Generator` makes of it. So only raw bits are used.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .ties import Indices

SEED = 1908
BATCH = 500_000  # numbers in memory at a time


def draws(count: int, n: int, below: int, width: int = 1) -> Iterator[Indices]:
    """Yields `count` rows of n whole numbers under `below`, in batches whose size does not change the draws.

    `width` is how many numbers the caller will hold for each one drawn.
    """
    bits = np.random.PCG64(SEED)
    rows_at_a_time = max(1, BATCH // (n * width))
    for start in range(0, count, rows_at_a_time):
        raw = bits.random_raw((min(rows_at_a_time, count - start), n))
        # Scales the top 32 bits to the range by a multiplication and a shift (Lemire 2019), with no rejection step.
        raw >>= np.uint64(32)
        raw *= np.uint64(below)
        raw >>= np.uint64(32)
        yield raw.view(np.int64)
