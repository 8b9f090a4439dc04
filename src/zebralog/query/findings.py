"""A report's `finding`: a query over all the rows of some days, whose result its `where` reads as `found`."""

from datetime import date

from zebralog.core.declaration import Dataset
from zebralog.core.sqltext import literal
from zebralog.query.session import Session


def finding_in(finding: str, view: str, days: tuple[date, date]) -> str:
    """It ignores the filters, so that a click does not change what is found."""
    within = f"time BETWEEN '{days[0]} 00:00:00+00' AND '{days[1]} 23:59:59.999999+00'"
    return f"WITH span AS NOT MATERIALIZED (FROM {view} WHERE {within}) FROM ({finding})"


def as_found(query: str, session: Session, dataset: Dataset, days: tuple[object, object]) -> str:
    """A query that gives the same result without reading any rows."""
    found = session.remembered(query, (), session.fingerprint(dataset, *map(str, days)))
    return f"SELECT unnest([{', '.join(sorted(literal(str(text)) for text, *_ in found))}]::VARCHAR[])"
