"""How ids and class names are compared."""

import re
import unicodedata


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def loose(name: str) -> str:
    """The same for 'Plasma cell', 'plasma_cell' and ' PLASMA-CELL '. A final sign counts, as in 'CD34-'."""
    return re.sub(r"[\s_]+|-(?=\w)", "", nfc(name).casefold())
