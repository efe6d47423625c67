"""Between events and bytes: JSON, Avro, Protobuf, Arrow, files, stored state, and the registry client."""
