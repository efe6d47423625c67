"""The one page behind both the report and the live view, with its styles and scripts inlined."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import orjson

_STYLES = ("vendor/uPlot.min.css", "page.css")
_SCRIPTS = (
    "vendor/uPlot.iife.min.js",
    *(f"{name}.js" for name in ("format", "dom", "sources", "charts", "overview", "stream", "page")),
)


def to_json(value: Any) -> bytes:
    """Strict JSON: NaN and infinity become null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def render(packed_data: bytes = b"") -> bytes:
    """With gzipped JSON the page is a report that needs no network; without, it asks its server."""
    script = "/*\n" + _read("vendor/LICENSE") + "*/\n" + "\n".join(map(_read, _SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        _read("page.html")
        .format(
            script=script,
            script_digest=digest,
            style="\n".join(map(_read, _STYLES)),
            data=base64.b64encode(packed_data).decode(),
        )
        .encode()
    )


def _read(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")
