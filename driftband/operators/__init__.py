"""The join, the calibrators and the monitors. Only `bytewax.py` imports the engine."""
