"""The demo's two weeks, with a tenth of their rows."""

from contextlib import contextmanager

import pytest

from zebralog.demo import captures, track, web, xdr

_COUNTS = {xdr: ["RECORDS", "DNS_RECORDS"], web: ["VISITS", "CRAWLS"], track: ["SESSIONS"], captures: ["TRAVELLERS"]}


@contextmanager
def small_demo():
    with pytest.MonkeyPatch.context() as patch:
        for module, names in _COUNTS.items():
            for name in names:
                patch.setattr(module, name, getattr(module, name) // 10)
        yield
