"""Text that an agent chose, made safe to show."""


def printable(text: str) -> str:
    """One line, with an escape for each control code, surrogate and noncharacter."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
