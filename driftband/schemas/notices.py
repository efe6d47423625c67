"""The two rare events out, alerts and rejects, which travel one by one. JSON omits absent fields."""

from typing import Literal

from pydantic import BaseModel, Field


class Alert(BaseModel):
    """A stream needs a person's attention, or no longer does."""

    alert_id: str = Field(description="Shared by an incident's `firing` and `resolved` events.")
    stream: str
    kind: Literal["coverage", "drift", "labels", "anomaly"]
    state: Literal["firing", "resolved"]
    ts: int = Field(description="Epoch milliseconds of the event that decided it.")
    severity: Literal["warning", "page"]
    message: str = Field(description="One sentence for the person paged.")
    since: int | None = Field(None, description="Epoch milliseconds at which the trouble began, as estimated.")
    cause: str | None = Field(None, description="Which test of this kind fired.")
    figures: dict[str, float] = Field(default_factory=dict, description="The numbers behind the message.")
    model: str | None = None
    horizon: int | float | str | None = None
    tags: dict[str, str] | None = Field(None, description="Those of the stream's pattern in the settings.")
    escalates: str | None = Field(None, description="On a page, the `alert_id` of the warning that it grew from.")


class Reject(BaseModel):
    """A record that could not be used, or a count of records that were dropped unmatched."""

    reason: str
    stream: str | None = None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    file: str | None = None
    line: int | None = None
    record: str | None = Field(None, description="The original record, cut short if it is oversized.")
    count: int | None = Field(None, description="How many records expired or were evicted.")
    ids: list[str] | None = Field(None, description="The ids of the first hundred of those.")
