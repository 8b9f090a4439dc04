"""Values and messages, as people read them."""

import re
import sys

from zebralog.core.units import counted

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def say(message: str = "") -> None:
    """Results go to standard output, and all else here."""
    print(message, file=sys.stderr, flush=True)


def say_cut(limit: int) -> None:
    say(f"The list was cut to its first {counted(limit, 'row')}; --limit 0 shows all.")


def say_error(error: Exception) -> None:
    say("zebra: " + "\n".join(map(printable, str(error).split("\n"))))


def printable(text: str) -> str:
    """Text from a log must not drive the terminal."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
