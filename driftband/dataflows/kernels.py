"""Loads or compiles the kernels before the first real record has to wait for them."""

import numpy as np

from driftband.formats.decoding import Decoder
from driftband.formats.encoding import json_lines
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Clock, Events
from driftband.schemas.settings import Settings

_MESSAGE = b'{"stream": "sample", "id": 1, "ts": 1, "value": 1}'


def load_kernels(settings: Settings) -> None:
    sides = {side for held in settings.input_sides().values() for side in held}
    decoders = [Decoder(Settings(), [side]) for side in sorted(sides)]
    events = Events.concat([decoder.decode([_MESSAGE], list, np.zeros(1).copy)[0] for decoder in decoders])
    processor = StreamProcessor(settings)
    for intervals in processor.process(events).intervals:
        json_lines(intervals)
    processor.process(Events.empty(), Clock(0, live=True))
    for piece in list(processor.snapshot(processor.slots())):
        processor.restore(piece, processor.header())
