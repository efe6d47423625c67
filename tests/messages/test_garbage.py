"""The collector hardly runs in a pipeline, so a batch caught in a reference cycle would be a leak."""

import gc

import numpy as np
import pytest

from driftband.formats.decoding import Decoder
from driftband.formats.encoding import Encoder
from driftband.operators.processor import StreamProcessor
from driftband.schemas.settings import parse_settings
from tests.messages.registry import FakeRegistry, record_schema
from tests.messages.support import NOW_MS, as_bytes, ipc

BAD = [None, b"{", b'[{"value":1},{"value":', b'{"value":"x"}', b'{"value":[1e999]}', b"\0\0\0\0\1\xff"]


@pytest.mark.parametrize("form", ["json", "json-array", "arrow", "avro", "protobuf"])
def test_a_batch_leaves_no_cycle_behind(form):
    with FakeRegistry() as registry:
        registry.schemas.append({"schema": record_schema(value="double")})
        sides = dict.fromkeys(("predictions", "labels"), {"format": "arrow"} if form == "arrow" else {})
        settings = parse_settings(
            {"output": {"format": form}, "registry": {"url": registry.url}, "outcomes": "all"} | sides
        )
        decoders, processor, encoder = (
            [Decoder(settings, [side]) for side in sides],
            StreamProcessor(settings),
            Encoder(settings),
        )

        def one_batch(turn):
            events = [{"id": turn * 99 + at, "value": at / 8} for at in range(40)]
            messages = [ipc({"id": [turn], "value": [1.5]})] if form == "arrow" else [*events[:20], events[20:]]
            values = [*map(as_bytes, messages), b"\0\0\0\0\1" + bytes(8), *BAD]
            for decoder in decoders:
                found, rejects = decoder.decode(values, ([b"s"] * len(values)).copy, np.full(len(values), NOW_MS).copy)
                results = processor.process(found)
                results.rejects += [reject for _, reject in rejects]
                assert len(list(encoder.encode(results))) == 2

        one_batch(0)
        gc.collect()
        gc.disable()
        try:
            one_batch(1)
            assert gc.collect() == 0
        finally:
            gc.enable()
