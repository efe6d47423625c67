"""Kafka source and sink, and the assembled flows."""
