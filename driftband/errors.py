"""Failures that are told in one line, naming the cause and the fix."""


class DriftbandError(Exception):
    """A failure that needs no traceback."""

    exit_status = 1


class UserError(DriftbandError, ValueError):
    """A mistake in settings or input."""

    exit_status = 2
