"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name can neither break a line nor command a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
