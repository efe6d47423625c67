"""Online conformal calibration: scores, methods, and the bank that runs them for many series."""
