"""Events, settings and column batches."""
