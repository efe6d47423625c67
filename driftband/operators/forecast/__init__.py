"""Predictions made from the readings themselves, for users with no model."""

from driftband.operators.forecast.forecaster import Forecaster

__all__ = ["Forecaster"]
