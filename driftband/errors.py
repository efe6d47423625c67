"""Failures that are told in one line, naming the cause and the fix."""


class DriftbandError(Exception):
    """A failure that needs no traceback."""

    exit_status = 1


class UserError(DriftbandError, ValueError):
    """A mistake in settings or input, told in one line. It is a `ValueError`.

    A call that raises it has changed nothing. An error in an array names its row.

    >>> from driftband import Calibrator
    >>> Calibrator().run([20.0, 21.0], [20.4, 21.3], scale=[1.0, 0.0])
    Traceback (most recent call last):
    driftband.errors.UserError: `scale` must be above zero, at row 1
    """

    exit_status = 2


class RegistryUnavailable(DriftbandError):
    """The Schema Registry did not answer. Nothing was lost, and the same call may be made again."""


class PeerLost(DriftbandError):
    """Another process of the cluster has stopped, and it knows why."""
