"""A JSON file whose records do not keep to a line each: one array, or pretty-printed records end to end."""

import io
import json
import re
from pathlib import Path

import polars as pl

from driftband.errors import UserError
from driftband.formats.files.blocks import unpacked

MOST_CHARACTERS = 256 * 2**20  # it is held in memory several times over
_BLANKS = re.compile(r"[ \t\n\r]*")
_record_at = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode  # only its end is wanted


def is_document(top: list[str]) -> bool:
    """By the file's first lines. In JSON Lines the first may be broken, but then the second is a record."""
    first, second = ([text.strip() for text in top if text.strip()] + ["", ""])[:2]
    if first in ("[", "{") or (first.startswith("[") and not second):
        return True
    return first.startswith(("[", "{")) and first.endswith((",", "{", "[")) and not (first[0] == second[:1] == "{")


def document_lines(path: Path, encoding: str) -> pl.DataFrame:
    """Each record as a `text` of one line. Its `line` is its number, from 1."""
    with unpacked(path) as (content, _), io.TextIOWrapper(content, encoding, "replace") as file:
        try:
            text = file.read(MOST_CHARACTERS + 1)
        except UnicodeError as error:
            raise UserError(f"{path} is not in {encoding} ({error}); set files.encoding") from None
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"{path} is a JSON document of over {MOST_CHARACTERS >> 20} MiB; write it as JSON Lines")
    try:
        records = _records(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} line {error.lineno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deep to be read") from None
    texts = pl.Series(records, dtype=pl.String).str.replace_all(r"\n[ \t]*", "")  # no JSON string holds a line break
    return pl.DataFrame({"line": pl.int_range(1, len(texts) + 1, eager=True), "text": texts})


def _records(text: str) -> list[str]:
    def past_blanks(at: int) -> int:
        return _BLANKS.match(text, at).end()  # type: ignore[union-attr]

    records, at, in_array = [], past_blanks(0), False
    while at < len(text):
        if text[at] == ("]" if in_array else "["):
            in_array, at = not in_array, past_blanks(at + 1)
            continue
        end = _record_at(text, at)[1]
        records.append(text[at:end])
        at = past_blanks(end)
        at = past_blanks(at + text.startswith(",", at))
    if in_array:
        raise json.JSONDecodeError("the array is not closed, so the file may be cut short", text, at)
    return records
