"""Online conformal prediction intervals and coverage alerts for streams."""
