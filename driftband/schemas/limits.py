"""What a record may hold. They keep memory bounded and every output inside a Kafka message."""

MAX_NAME = 256  # characters in a stream, id, model, horizon or class
MAX_NUMBER = 1e100  # so that a sum of squared errors cannot overflow
MAX_CLASSES = 1_000
MAX_CLASS_TEXT = 50_000  # characters in all the class names of one event
MAX_CARRIED_BYTES = 16_384
MAX_DEPTH = 128  # arrays and objects inside one another
MAX_EVENTS = 65_535  # in one message
MAX_SERIES = 1_000  # in one record
MAX_EXPANDED_BYTES = 32 * 2**20  # of a message, once what its records share is written out for each
MAX_QUOTED_BYTES = 16_384  # of the original record, in a reject
MAX_FEATURES = 100
