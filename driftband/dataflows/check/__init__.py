"""`driftband check`: a dry run on a sample of the input topics. It writes nothing."""

from driftband.dataflows.check.trial import check
from driftband.dataflows.check.wording import describe, fault

__all__ = ["check", "describe", "fault"]
