"""The Kafka source and sink, and the journal that makes them exactly-once."""
