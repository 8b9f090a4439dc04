"""Addresses of dashboard pages, kept under names in `state.db`. The first one makes the table."""

from collections.abc import Iterable

from zebralog.store.folder import Folder
from zebralog.store.sqlite import has_table

_TABLE = "CREATE TABLE IF NOT EXISTS saved_views (name TEXT PRIMARY KEY, address TEXT NOT NULL)"


def saved_views(folder: Folder) -> dict[str, str]:
    """Each name with its address."""
    if not folder.exists():
        return {}
    with folder.state() as db:
        if not has_table(db, "saved_views"):
            return {}
        return dict(db.execute("SELECT name, address FROM saved_views ORDER BY name COLLATE NOCASE"))


def save_view(folder: Folder, name: str, address: str) -> bool:
    """False if another view has the name."""
    folder.create()
    with folder.state() as db:
        db.executescript(f"PRAGMA secure_delete = ON; BEGIN IMMEDIATE; {_TABLE}")
        db.execute("INSERT OR IGNORE INTO saved_views VALUES (?, ?)", [name, address])
        return bool(db.execute("SELECT 1 FROM saved_views WHERE name = ? AND address = ?", [name, address]).fetchone())


def delete_views(folder: Folder, names: Iterable[str]) -> None:
    """Their text is wiped from the file."""
    if known := saved_views(folder).keys() & names:
        with folder.state() as db:
            db.execute("PRAGMA secure_delete = ON")
            db.executemany("DELETE FROM saved_views WHERE name = ?", [[name] for name in known])
