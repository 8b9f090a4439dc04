"""Read-only SQL over a lake. Only the tables that a query names are read."""

import glob
from collections.abc import Callable
from typing import Any

from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.sqltext import identifier
from zebralog.lake.catalog import LakeCatalog, distinct, nearest
from zebralog.lake.column_types import typed, types_of
from zebralog.lake.doubts import Doubt
from zebralog.lake.plain import Dialect
from zebralog.lake.sniffed import OnRagged, open_table
from zebralog.lake.workspace import Workspace
from zebralog.query.answer import Answer, query_faults
from zebralog.query.guard import check_read_only


class LakeSession(Workspace):
    """For one query, since its settings are locked before that runs."""

    def __init__(
        self,
        catalog: LakeCatalog,
        dialect: Dialect,
        memory: int,
        on_ragged: OnRagged,
        on_doubt: Callable[[Doubt], None],
    ) -> None:
        super().__init__(memory)
        self._catalog, self._dialect, self._on_ragged = catalog, dialect, on_ragged
        self._on_doubt = on_doubt

    def ask(self, query: str, limit: int) -> Answer:
        if query.encode("utf-8", "replace").decode() != query:
            raise UsageError("the query has bytes that do not decode", "write it in UTF-8")
        nodes = check_read_only(self, query)
        with query_faults():
            paths = [path for name in self._tables_in(nodes) for path in self._bind(name)]
            if any(node.get("table_name") == '"tables"' for node in nodes):  # SHOW TABLES needs only names
                for name in distinct(name for name in self._catalog.names() if name.isprintable()):
                    self.db.execute(f"CREATE VIEW IF NOT EXISTS {identifier(name)} AS SELECT NULL")
            self.db.execute("SET allowed_directories = ?", [[str(self.folder), glob.escape(str(self.folder))]])
            self.db.execute("SET allowed_paths = ?::VARCHAR[]", [[*paths, *map(glob.escape, paths)]])
            self.db.execute("SET enable_external_access = false; SET lock_configuration = true")
        return Answer(self, query, limit=limit)

    def _tables_in(self, nodes: list[dict[str, Any]]) -> list[str]:
        known = self._catalog.names()
        lowered = {name.lower() for name in known}
        own = {each["key"].lower() for node in nodes for each in node.get("cte_map", {}).get("map", ())}
        named = [node["table_name"] for node in nodes if node.get("type") == "BASE_TABLE"]
        wanted = [name for name in named if name.lower() in lowered or name.lower() not in own]
        return sorted({nearest(name, known, "table", self._catalog.remedy) for name in wanted})

    def _bind(self, name: str) -> list[str]:
        """Create the table's view, and return the files behind it."""
        table = open_table(self._catalog.table(name), self._dialect, self, self._on_ragged)
        table.read(table.sources)
        for doubt in table.doubts:
            self._on_doubt(doubt)
        scan = table.scan(table.sources)
        if not table.columns:
            raise ZebraError("the table has no data, so its columns are unknown", "add a file to it", name)
        types = types_of(table, scan)
        columns = ", ".join(f"{typed(table, column, kind)} AS {identifier(column)}" for column, kind in types.items())
        self.db.execute(f"CREATE VIEW {identifier(name)} AS SELECT {columns} FROM {scan}")
        return table.paths(table.sources)
