"""The Kafka side of `run`: readers, transactions, and the internal topics that hold all its state."""
