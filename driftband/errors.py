"""Failures that are told in one line, naming the cause and the fix."""


class DriftbandError(Exception):
    """A failure that needs no traceback."""

    exit_status = 1


class UserError(DriftbandError, ValueError):
    """A mistake in settings or input."""

    exit_status = 2


class RegistryUnavailable(DriftbandError):
    """The Schema Registry did not answer. Nothing was lost, and the same call may be made again."""


class PeerLost(DriftbandError):
    """Another process of the cluster has stopped, and it knows why."""
