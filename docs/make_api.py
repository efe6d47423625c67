"""Writes docs/api.md from the docstrings of the public names: uv run docs/make_api.py"""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import driftband

PAGE = Path(__file__).with_name("api.md")
_INTRODUCTION = """# API reference

<!-- Generated from the docstrings by `uv run docs/make_api.py`. Edit those, not this page. -->

Every name is imported from `driftband`, and each example runs on its own. [The library](library.md) and
[the Bytewax operator](operators.md) show how they fit together.
"""
_WIDTH = 100  # of a signature, which a browser does not wrap
# Their methods serve the pipeline, and are no part of the API.
_ONLY_DATA = (tuple, BaseModel)


def _is_data(thing: Any) -> bool:
    return inspect.isclass(thing) and (issubclass(thing, _ONLY_DATA) or dataclasses.is_dataclass(thing))


def entries() -> Iterator[tuple[str, Any]]:
    """Each public name, and each public method after its class."""
    for name in driftband.__all__:
        yield name, (thing := getattr(driftband, name))
        if inspect.isclass(thing) and not _is_data(thing):
            methods = {key: method for key, method in vars(thing).items() if callable(method) and key[0] != "_"}
            yield from ((f"{name}.{key}", method) for key, method in methods.items())


def docstring(thing: Any) -> str:
    """Its own: an inherited one would describe something else."""
    return inspect.cleandoc(thing.__doc__ or "")


def _signature(name: str, thing: Any) -> str:
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f"{name}(message)"
    if thing is driftband.Settings:  # it has a page of its own
        return f"{name}(**keys)"
    signature = inspect.signature(thing)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    line = name + str(inspect.Signature(parameters))
    return textwrap.fill(line, _WIDTH, subsequent_indent=" " * (len(name) + 1))


def _link(name: str) -> str:
    return f"[`{name}`](#{name.replace('.', '').lower()})"


def _paragraphs(name: str, thing: Any, names: list[str]) -> Iterator[str]:
    yield f"{'###' if '.' in name else '##'} `{name}`"
    yield f"```text\n{_signature(name, thing)}\n```"
    others = "|".join(re.escape(other) for other in names if other != name)
    for paragraph in docstring(thing).split("\n\n"):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        else:
            yield re.sub(rf"`({others})`", lambda found: _link(found[1]), paragraph)


def page() -> str:
    things = dict(entries())
    contents = ", ".join(map(_link, driftband.__all__))
    sections = (text for name, thing in things.items() for text in _paragraphs(name, thing, list(things)))
    return "\n\n".join([f"{_INTRODUCTION}\n{contents}", *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
