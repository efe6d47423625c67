"""Compares methods and steps on the first part of a file, and judges them on the rest."""

from driftband.dataflows.tuning.trials import Tuning, tune

__all__ = ["Tuning", "tune"]
