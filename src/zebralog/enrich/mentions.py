"""The whole values in free text: 2001:db8::1:5 does not mention 2001:db8::1, nor /blog/ops-notes the user ops."""

import polars as pl

from zebralog.core.frames import mended, one_by_one
from zebralog.enrich.addresses import clean_addresses
from zebralog.enrich.networks import Numbers
from zebralog.enrich.urls import percent_decoded

ADDRESS = 0  # in place of a number of words
_LOGGED = r"(?:(?:[0-9]{1,3}\.){3}[0-9]+|[0-9A-Fa-f:]*::[0-9A-Fa-f:.]*|(?:[0-9A-Fa-f]+:){6}[0-9A-Fa-f:.]+)(?:%\w+)?"
_WITH_PORT = rf"(?:[a-z]+://|[\w.-]*/)?{_LOGGED}\]?(?::[0-9]+)?"
# A value that is one address or several, each perhaps with a port. A proxy that knows none writes `unknown`.
ADDRESS_LIST = rf"""^(?:[\s,;"'\[(]|unknown)*{_WITH_PORT}(?:[\s,;"'\[\])]+(?:{_WITH_PORT}|unknown|[0-9]+)?)*$"""
_WORD = r"""[^\s\x00-\x1f"'`,;:|=&~()\[\]{}<>\\]+"""
_ESCAPED_SEPARATOR = r"\\(?:x22|x5[Cc]|u0022|[nrt])"


def spelling(value: str) -> tuple[str, int]:
    """The value as `mentions` gives it, and the `length` to ask for."""
    address = clean_addresses(pl.Series([value]))
    if Numbers.of(address).are_addresses()[0]:
        return address.item(), ADDRESS
    words = _words(_plain(pl.Series([value]))).item().to_list()
    return " ".join(words), max(len(words), 1)


def mentions(texts: pl.Series, length: int) -> pl.DataFrame:
    """Columns `row` and `value`: each text's addresses, or its runs of so many words."""
    if length == ADDRESS:
        return _addresses(_plain(texts))
    words = _each(_words(_plain(texts)))
    run = pl.concat_str([pl.col("value").shift(-n) for n in range(length)], separator=" ")
    return words.with_columns(value=run).filter(pl.col("row") == pl.col("row").shift(1 - length))


def _plain(texts: pl.Series) -> pl.Series:
    texts = texts.cast(pl.String).fill_null("").str.replace_all(_ESCAPED_SEPARATOR, " ")
    return mended(texts, texts.str.contains("%", literal=True), one_by_one(percent_decoded))


def _words(texts: pl.Series) -> pl.Series:
    return texts.str.extract_all(_WORD)


def _addresses(texts: pl.Series) -> pl.DataFrame:
    value = pl.col("value")
    ipv4 = _each(texts.str.extract_all(r"[0-9A-Za-z.]+")).filter(value.str.contains(r"^(?:[0-9]{1,3}\.){3}[0-9]+\.?$"))
    ipv6 = _each(texts.str.extract_all(r"[0-9A-Za-z.:]+")).filter(value.str.contains(r"::|(?::.*){7}"))
    # Without the label of client:2001:db8::1, and the colon before a message.
    ipv6 = ipv6.with_columns(
        value.str.replace(r"^[^:]*[G-Zg-z][^:]*:|^:([^:])", "${1}").str.replace("([^:]):$", "${1}")
    )
    found = pl.concat([ipv4, ipv6])
    found = found.with_columns(value=clean_addresses(found["value"].str.strip_chars_end(".")))
    return found.drop_nulls()


def _each(lists: pl.Series) -> pl.DataFrame:
    return lists.to_frame("value").with_row_index("row").explode("value", empty_as_null=False)
