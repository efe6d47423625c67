"""The assembled flows: `run` on Kafka, `replay` on files, and the demo."""
