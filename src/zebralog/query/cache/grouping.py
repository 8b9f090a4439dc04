"""An aggregation over coded rows and roll-ups. Rows that have no copy yet are coded on the spot."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from zebralog.core.sqltext import identifier
from zebralog.query.aggregation import SLOT_MICROSECONDS, Aggregation, grouped
from zebralog.query.answer import NoShortcutError
from zebralog.query.cache.coding import CodedPart, count_values, dictionaries, top_code, with_codes, write_dictionary
from zebralog.query.cache.inventory import Inventory, rows_of, uncopied
from zebralog.query.cache.recipe import COUNT, SLOT, Total, counted_term, stored_name
from zebralog.query.countries import COUNTRY, COUNTRY_NAME, with_country_names
from zebralog.query.filters import Filter, bind, conditions
from zebralog.query.trees import Call, columns_in, with_calls_replaced
from zebralog.store.cache import Copy, Rollup
from zebralog.store.tables import EPOCH

MOST_UNCOPIED = 1 / 4  # of the rows: beyond it, coding them takes longer than reading all from Parquet
_MOST_SLOTS = 1 << 23  # of aggregates in a table that has a slot for every code


class CodedGrouping:
    """Raises NoShortcutError if too few of the rows have copies with what it needs."""

    def __init__(self, step: Aggregation, inventory: Inventory) -> None:
        self._step, self._inventory, self._session = step, inventory, step.scope.session
        scope = step.scope
        files = self._session.files_of(scope.dataset.name, *scope.days)
        if step.across or not (copies := inventory.holding(scope.view, files)):
            raise NoShortcutError
        self._recipe = inventory.recipe
        self._texts = {*self._recipe.texts}
        self.coded = [name for name in step.by if name in self._texts]  # the keys that come as codes
        self._totals: dict[Total, None] = {COUNT: None}
        self._terms = dict.fromkeys(map(identifier, self.coded))  # whose codes are aggregated
        self._passed = {*step.by} - {*self.coded}  # the columns whose values are
        self._needs_rows = False  # since a measure cannot be made of totals
        # A country's name is looked up last, for each group and not for each row.
        self._names_countries = COUNTRY_NAME in step.names and COUNTRY in self.coded
        self._results = {n: sql for n, sql in step.results.items() if n != COUNTRY_NAME or not self._names_countries}
        for sql in self._results.values():
            self._note_needs(sql)
        on_texts = [item for item in scope.filters if self._source_of(item.column) in self._texts and not item.among]
        self._text_filters = {self._source_of(item.column): list[Filter]() for item in on_texts}
        for item in on_texts:
            self._text_filters[self._source_of(item.column)].append(item)
        self._scope = replace(scope, filters=[item for item in scope.filters if item not in on_texts])
        self._tested = {column for item in self._scope.filters for column in item.tested}
        self._tested |= self._columns_in([scope.where or "true"])
        self._copies = [copy for copy in copies if self._has_all(copy)]
        self._tail = uncopied(files, self._copies)
        if not self._copies or rows_of(self._tail) > rows_of(files) * MOST_UNCOPIED:
            raise NoShortcutError
        self._rollups = {copy.name: self._least_rollup(copy) for copy in self._copies}
        self._parts: list[CodedPart] = []

    @property
    def rows_read(self) -> int:
        chosen = ((self._rollups[copy.name], copy) for copy in self._copies)
        return sum(rollup["rows"] if rollup else copy.rows for rollup, copy in chosen) + rows_of(self._tail)

    @property
    def slot_bits(self) -> int:
        """Each branch of a union fills a table of its own, so a slot for every code pays only where rows are many."""
        most = min(self.rows_read / len(self._copies), _MOST_SLOTS / (len(self._totals) + len(self._terms)))
        return int(math.log2(max(most, 2)))

    @property
    def sources(self) -> set[str]:
        kinds = {"roll-up" if rollup else "coded rows" for rollup in self._rollups.values()}
        return kinds | ({"uncopied rows"} if self._tail else set())

    def sql(self, values: list[object], label: str = "") -> str:
        """It runs what it needs first. `label` keeps its tables apart from those of another span."""
        step, self._scope = self._step, self._scope.with_found()
        self._parts = [self._inventory.open(copy) for copy in self._copies]
        tests = [self._test_of_codes(column, filters, values) for column, filters in self._text_filters.items()]
        branches = [self._branch(*each, tests, values) for each in zip(self._copies, self._parts, strict=True)]
        branches += [self._coded_tail(label)] if self._tail else []
        keys = step.keys | {name: stored_name(identifier(name)) for name in self.coded}
        for name in step.singled_out.keys() & {*self.coded}:
            test = self._test_of_codes(name, [Filter(name, "=", text) for text in step.singled_out[name]], values)
            keys[name] = f"CASE WHEN {test} THEN {keys[name]} ELSE 0 END"
        results = {name: with_calls_replaced(sql, self._merged) for name, sql in self._results.items()}
        rows = f"({' UNION ALL BY NAME '.join(branches)})"
        if step.period and not (step.needs_minutes or self._needs_rows or self._terms or self._passed):
            totals = ", ".join(f"{total.merge}({total.column}) AS {total.column}" for total in self._totals)
            number = f"epoch_us(time) // {SLOT_MICROSECONDS}"  # quicker to group by than the slot's time
            rows = f"(SELECT {SLOT} AS time, {totals} FROM {rows} GROUP BY {number})"  # few rows meet the calendar
        groups = grouped(step.bucketed(rows), keys, results)
        absent = ", ".join(f"nullif({key}, 0) AS {key}" for key in map(identifier, self.coded))
        return f"SELECT * REPLACE ({absent}) FROM ({groups})" if absent else groups

    def decoded(self, groups: str) -> str:
        """With values in place of the keys' codes."""
        if not self.coded:
            return groups
        selected, joins = [], []
        for n, key in enumerate(map(identifier, self.coded)):
            wanted = f"{dictionaries(self._parts, key)} WHERE code IN (SELECT {key} FROM coded)"
            selected.append(f"d{n}.value AS {key}")
            joins.append(f"""LEFT JOIN (SELECT code, any_value(value) AS value FROM {wanted} GROUP BY code) AS d{n}
                ON d{n}.code = coded.{key}""")
        sql = f"""WITH coded AS MATERIALIZED ({groups})
            SELECT coded.* REPLACE ({", ".join(selected)}) FROM coded {" ".join(joins)}"""
        return f"FROM {self._named(f'({sql})')}" if self._names_countries else sql

    @property
    def unknown_until_decoded(self) -> list[str]:
        return [*self.coded, *[COUNTRY_NAME] * self._names_countries]

    def _note_needs(self, sql: str) -> None:
        def noted(call: Call) -> str:
            if (term := counted_term(call)) in self._recipe.counted:
                self._terms[term] = None
            elif not self._recipe.merged(call, self._totals, self._session):
                self._needs_rows = True
                self._passed |= self._columns_in([call.sql])
            return "NULL"

        if self._columns_in([with_calls_replaced(sql, noted)]):
            raise NoShortcutError  # a key's value, or a macro that hides an aggregate

    def _merged(self, call: Call) -> str:
        if (term := counted_term(call)) not in self._recipe.counted:
            return self._recipe.merged(call, {}, self._session) or call.sql
        code = stored_name(term)
        if self._step.keys:
            return f"count(DISTINCT nullif({code}, 0))"
        return f"coalesce(bit_count(set_bit(bitstring_agg({code}, 0, {self._last_bit(term)}), 0, 0)), 0)::BIGINT"

    def _columns_in(self, expressions: Sequence[str]) -> set[str]:
        return columns_in(expressions, self._step.scope.types)

    def _source_of(self, column: str) -> str:
        return COUNTRY if column == COUNTRY_NAME else column

    def _named(self, rows: str) -> str:
        return with_country_names(rows, self._step.scope.language or "")

    def _values_needed(self, totals: Sequence[Total]) -> set[str]:
        """The columns whose values it takes to test rows and to work out these totals."""
        return self._passed | self._tested | self._columns_in([total.value for total in totals])

    def _terms_needed(self, totals: Sequence[Total]) -> set[str]:
        columns = {*map(self._source_of, self._values_needed(totals)), *self._text_filters}
        return {*self._terms, *map(identifier, columns)}

    def _has_all(self, copy: Copy) -> bool:
        codes = copy.top_codes.keys()
        return self._terms.keys() <= codes and self._terms_needed([*self._totals]) <= {*codes, *self._recipe.plain}

    @property
    def _own_totals(self) -> list[Total]:
        """Those that no roll-up has."""
        return [total for total in self._totals if total not in self._recipe.totals]

    def _least_rollup(self, copy: Copy) -> Rollup | None:
        ends = [end for end in self._ends_within(copy) if end]
        splits_a_slot = any((end - EPOCH) % timedelta(microseconds=SLOT_MICROSECONDS) for end in ends)
        if self._needs_rows or self._step.needs_minutes or splits_a_slot or copy.first < 0:
            return None
        needed = self._terms_needed(self._own_totals) | ({SLOT} if self._step.period or ends else set())
        usable = (rollup for rollup in copy.rollups if needed <= {*rollup["keys"]})
        return min(usable, key=lambda rollup: rollup["rows"], default=None)

    def _ends_within(self, copy: Copy) -> tuple[datetime | None, datetime | None]:
        """Those ends of the span that leave some of its rows out."""
        since, until = self._step.scope.since, self._step.scope.until
        first, last = (EPOCH + timedelta(microseconds=time) for time in (copy.first, copy.last))
        return since if since and since > first else None, until if until and until <= last else None

    def _test_of_codes(self, column: str, filters: Sequence[Filter], values: list[object]) -> str:
        """The filters are tried once on each value in the dictionaries."""
        term, bound = identifier(column), list[object]()
        entries = f'(SELECT value AS {term}, code AS "#code" FROM {dictionaries(self._parts, term)})'
        entries = self._named(entries) if any(item.column == COUNTRY_NAME for item in filters) else entries
        test = " AND ".join(conditions(filters, self._step.scope.types, self._session.settings.timezone, bound))
        bitmap = f"""SELECT (bitstring_agg("#code", 0, {self._last_bit(term)}) FILTER (passes))::BLOB,
                min("#code") FILTER (passes), max("#code") FILTER (passes),
                min("#code") FILTER (NOT passes), max("#code") FILTER (NOT passes)
            FROM (SELECT "#code", ({test}) IS TRUE AS passes FROM {entries})"""
        ((bits, *ends),) = self._session.remembered(bitmap, bound, "")  # copies never change
        code = stored_name(term)
        for operator, (least, greatest) in {"=": ends[:2], "!=": ends[2:]}.items():
            if least == greatest:  # at most one value passes, or fails
                return f"{code} {operator} {-1 if least is None else least}"
        return f"get_bit({bind(bits, values)}::BIT, {code}) = 1"

    def _last_bit(self, term: str) -> int:
        """Of whole bytes with a bit for each code."""
        return top_code(self._parts, term) | 7

    def _branch(self, copy: Copy, part: CodedPart, tests: Sequence[str], values: list[object]) -> str:
        """Each of its rows, or of a roll-up's, with what it adds to each total."""
        rollup = self._rollups[copy.name]
        worked_out = self._own_totals if rollup else [*self._totals]
        needed = self._values_needed(worked_out)
        table = part.rollup(rollup["keys"]) if rollup else part.rows
        texts = [identifier(name) for name in {*map(self._source_of, needed)} & self._texts]
        rows = part.decoded(f"(FROM {table} WHERE {' AND '.join(tests) or 'true'})", texts)
        since, until = self._ends_within(copy)
        language = self._scope.language if COUNTRY_NAME in needed else None
        rows = replace(self._scope, since=since, until=until, language=language).sql(values, rows)
        selected = [*map(stored_name, self._terms), *self._kept]
        for total in self._totals:
            times = f"::HUGEINT * {COUNT.column}" if rollup and total.merge == "sum" else ""
            selected.append(f"({total.value}){times} AS {total.column}" if total in worked_out else total.column)
        return f"SELECT {', '.join(selected)} FROM {rows}"

    @property
    def _kept(self) -> list[str]:
        return [*map(identifier, sorted(self._passed | ({"time"} if self._step.period else set())))]

    def _coded_tail(self, label: str) -> str:
        db, part, values = self._session.db, CodedPart("temp", {}, label), list[object]()
        scope, staged = replace(self._step.scope, finding=self._scope.finding), part.table("uncoded")
        rows = scope.sql(values, self._session.rows_in(scope.dataset.name, self._tail))
        selected = [*self._kept, *(f"{total.value} AS {total.column}" for total in self._totals)]
        terms = {term: stored_name(f"value of {term}") for term in self._terms}
        selected += [f"{term} AS {column}" for term, column in terms.items()]
        db.execute(f"{part.create(staged)} SELECT {', '.join(selected)} FROM {rows}", values)
        for term, column in terms.items():
            count_values(db, staged, column)
            write_dictionary(db, part, term, self._parts)
        kept = [*self._kept, *(total.column for total in self._totals)]
        db.execute(f"{part.create(part.rows)} {with_codes(part, staged, kept, terms)}")
        self._parts.append(part)
        return f"FROM {part.rows}"
