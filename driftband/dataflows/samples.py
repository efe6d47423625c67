"""One record of each side, to show when nothing joins."""

from driftband.schemas.batches import Events


class Samples:
    def __init__(self) -> None:
        self._shown: dict[bool, str] = {}

    def observe(self, events: Events) -> None:
        for is_label in {False, True} - self._shown.keys():
            if (side := events.is_label == is_label).any():
                row = side.argmax()
                self._shown[is_label] = f"stream {events.stream[row]!r} and id {events.id[row]!r}"

    @property
    def has_both(self) -> bool:
        return len(self._shown) == 2

    def nothing_joins(self) -> str:
        if not self.has_both:
            return f"nothing joins: there is no valid {'label' if False in self._shown else 'prediction'}"
        return (
            f"nothing joins: a prediction has {self._shown[False]}, a label has {self._shown[True]}; "
            'map the fields under [predictions] and [labels], or join by time with join.by = "next"'
        )
