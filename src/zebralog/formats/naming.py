"""Names for columns, from keys as logs spell them."""

import re
import unicodedata
from collections.abc import Container

_LONGEST = 120


def plain_name(key: str) -> str:
    """In lower case, with one `_` for anything between letters and digits."""
    key = unicodedata.normalize("NFKC", key).lower()
    if not key.isascii():
        key = "".join(char if char.isascii() or unicodedata.category(char) in ("Ll", "Lo") else " " for char in key)
    return re.sub(r"[\W_]+", "_", key).strip("_")


def words_apart(key: str) -> str:
    """`userId` has two words, and `kWh` one."""
    return re.sub(r"(?<=[a-z][a-z0-9])(?=[A-Z])", " ", key)


def column_name(key: str, taken: Container[str]) -> str:
    name = plain_name(key)[:_LONGEST].rstrip("_") or "unnamed"
    while name in taken or name[0].isdigit():
        name = f"log_{name}"
    return name
