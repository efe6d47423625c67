"""Loads or compiles the kernels before the first real record has to wait for them."""

import json

import numpy as np

from driftband.formats.decoding import Decoder
from driftband.formats.encoding import json_lines
from driftband.operators.calibration.scores import Shape, candidates
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Clock, Events
from driftband.schemas.settings import Settings
from driftband.schemas.settings.calibration import Rule


def _sample(stream: str, rule: Rule) -> bytes:
    """Both a prediction that the rule accepts and its label. It has a group, as any real prediction may."""
    scored = {"probs": {"1": 1}} if candidates(rule) == [Shape.CLASSES] else {"lower": 0, "upper": 2, "scale": 1}
    return json.dumps({"stream": stream, "id": 1, "ts": 1, "value": 1, "group": "sample"} | scored).encode()


def load_kernels(settings: Settings) -> None:
    """Put a sample stream for each pattern through a processor that is then thrown away."""
    # No name can be made up to match any pattern, so each pattern is replaced by a name.
    renamed = [override.model_copy(update={"match": f"sample-{n}"}) for n, override in enumerate(settings.streams)]
    settings = settings.model_copy(update={"streams": renamed})
    messages: list[bytes | None] = [_sample(pattern, rule) for pattern, rule in settings.rules().items()]
    sides = {side for held in settings.input_sides().values() for side in held}
    decoders = [Decoder(Settings(), [side]) for side in sorted(sides)]
    events = Events.concat([decoder.decode(messages, list, np.zeros(len(messages)).copy)[0] for decoder in decoders])
    processor = StreamProcessor(settings)
    for intervals in processor.process(events).intervals:
        json_lines(intervals)
    processor.process(Events.empty(), Clock(0, live=True))
    for piece in list(processor.snapshot(processor.slots())):
        processor.restore(piece, processor.header())
