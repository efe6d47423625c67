"""Events, settings, column batches, and the codecs between them and bytes or files."""
