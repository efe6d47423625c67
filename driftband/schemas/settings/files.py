"""How files are read. Which column holds which field is set under `[predictions]` and `[labels]`."""

from typing import Literal

from pydantic import Field, field_validator

from driftband.schemas.settings.base import Section


class FileSettings(Section):
    encoding: str = Field("utf-8-sig", description="Of text files, such as `utf-16` or `cp1252`.")
    separator: str | None = Field(
        None,
        pattern=r"^[\t -!#-~]$",
        description="Between cells. Left out: the comma, semicolon, tab or bar that the header uses.",
    )
    columns: list[str] = Field(
        default_factory=list, description="Names for the columns of a file with no header. An empty one is not read."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. Left out: the one that the numbers show."
    )
    day_first: bool | None = Field(
        None, description="Whether 01/02/2026 is in February. Left out: what the other dates show."
    )
    serial_dates: bool = Field(False, description="Numeric times are a spreadsheet's days since 1899-12-30.")

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("not a text encoding that Python knows") from None
        return name
