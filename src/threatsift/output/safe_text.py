"""Making hostile text harmless where it is shown."""

_FORMULA_STARTS = tuple("=+-@")


def printable(text: str) -> str:
    """Spell out control, direction and other invisible characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def spreadsheet_cell(text: str) -> str:
    """Keep a cell from being taken for a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) and text != "-" else text
