"""The requests that a scan looks at, as the settings choose their key pages and routes."""

from zebralog.core.errors import UsageError, unknown
from zebralog.core.model import SavedRules
from zebralog.core.sqltext import identifier
from zebralog.datasets import scanning
from zebralog.query.asking import Selection
from zebralog.query.filters import conditions, in_time, read_filters
from zebralog.query.session import Session


def requests_sql(session: Session, rules: SavedRules, selection: Selection) -> tuple[str, list[object]]:
    """With the values that it binds."""
    values: list[object] = []
    where = " AND ".join(in_time(*selection.ends, values)) or "true"
    chosen = {
        name: scanning.Chosen(
            _meets(session, name, "key_pages", values), _route(session, name), bool(session.days[name])
        )
        for name in scanning.SCANNED
    }
    return scanning.requests_sql(session.settings, rules, where, chosen), values


def attempts_sql(session: Session, selection: Selection) -> tuple[str, list[object]]:
    values: list[object] = []
    where = " AND ".join(in_time(*selection.ends, values)) or "true"
    return scanning.attempts_sql(where, _meets(session, scanning.FORWARDING, "failed_logins", values)), values


def _columns(session: Session, dataset: str, names: list[str], setting: str) -> dict[str, str]:
    columns = session.columns(dataset, scanning.SCANNED[dataset])
    for name in names:
        if name not in columns:
            error = unknown(f"{dataset} column", name, columns)
            raise UsageError(error.cause, error.remedy, f"bots.{setting}")
    return columns


def _meets(session: Session, dataset: str, name: str, values: list[object]) -> str:
    setting = f"{dataset}_{name}"
    filters = read_filters(getattr(session.settings.bots, setting))
    columns = _columns(session, dataset, [item.column for item in filters], setting)
    return " AND ".join(conditions(filters, columns, session.settings.timezone, values))


def _route(session: Session, dataset: str) -> str:
    setting = f"{dataset}_route"
    names = getattr(session.settings.bots, setting)
    _columns(session, dataset, names, setting)
    return f"hash({', '.join(map(identifier, names))})" if names else ""
