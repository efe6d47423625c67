"""Equal texts as one object, which every later step then finds in the processor's cache, already hashed."""

import numpy as np

from driftband.schemas.batches import objects

_MOST_TEXTS = 20_000
_CALLS_OF_REST = 100


class SharedTexts:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._resting = 0

    def __call__(self, column: np.ndarray) -> np.ndarray:
        if len(self._texts) > _MOST_TEXTS:  # they hardly repeat, so it does not pay
            self._texts, self._resting = {}, _CALLS_OF_REST
        if self._resting:
            self._resting -= 1
            return column
        texts = column.tolist()
        return objects(map(self._texts.setdefault, texts, texts), len(texts))
