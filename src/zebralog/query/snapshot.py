"""One version of a store, shared by many threads, which remembers its answers."""

from collections import OrderedDict
from concurrent.futures import CancelledError, Future
from contextlib import closing, suppress
from dataclasses import replace
from threading import BoundedSemaphore, Event, Lock
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from zebralog.core.errors import ZebraError
from zebralog.core.settings import Settings
from zebralog.datasets import catalog_of, declarations_in
from zebralog.query.answer import Answer
from zebralog.query.engine import Engine
from zebralog.query.precedence import Precedence
from zebralog.query.session import Remembered, Session
from zebralog.store.cache import cache_folder
from zebralog.store.folder import Folder
from zebralog.store.ledger import Ledger
from zebralog.store.storage import LocalStorage
from zebralog.store.tables import latest_version

Records = list[dict[str, Any]]

_ANSWERS_KEPT, _LONGEST_KEPT = 500, 500
# One query uses every core, so more at once would only multiply their memory. An estimate waits for no exact answer.
_running, _estimating = BoundedSemaphore(2), BoundedSemaphore(2)
_precedence = Precedence()


class AbandonedError(ZebraError):
    def __init__(self, *_: object) -> None:
        super().__init__("whoever asked has gone")


class Counts(NamedTuple):
    rows: int
    rejected: int


class _Shared:
    """What the snapshots of a store have in common for as long as only its tables change."""

    def __init__(self, definition: str = "", engine: Engine | None = None) -> None:
        self.definition, self.engine = definition, engine
        self.answers: OrderedDict[object, Future[Records]] = OrderedDict()
        self.remembered: Remembered = {}
        self.lock = Lock()


class Snapshot:
    def __init__(self, folder: Folder, settings: Settings, version: str = "", shared: _Shared | None = None) -> None:
        self.folder, self.settings, self.version = folder, settings, version
        self.settings_fault: ZebraError | None = None  # if there is one, the settings are the last sound ones
        self._shared = shared or _Shared()
        self.defined = folder.rules().columns  # before the session, which must know them all
        catalog, limits = catalog_of(folder.path), settings.cache.limits
        self._session = Session(folder, settings, catalog, limits=limits, cached=True, engine=self._shared.engine)
        self._session.results = self._shared.remembered
        self.catalog = self._session.catalog
        self.counts = {
            name: Counts(sum(file.rows for file in files if file.day), sum(file.rows for file in files if not file.day))
            for name, files in self._session.files.items()
        }

    @property
    def definition(self) -> str:
        """It changes with all but the tables."""
        return self._shared.definition

    def session(self) -> Session:
        """For one thread."""
        return self._session.cursor()

    def background_session(self) -> Session:
        """One whose reports wait while pages are being answered."""
        session = self.session()
        session.before_report = _precedence.give_way
        return session

    def knows(self, answer: Answer) -> bool:
        return bool((known := self._shared.answers.get(self._key(answer))) and known.done())

    def records(self, answer: Answer, abandoned: Event | None = None, *, is_estimate: bool = False) -> Records:
        """With one row more than the answer's limit, if it cuts the list. Threads that ask the same share the work.

        Whoever sets `abandoned` also interrupts the answer's session. Another thread that waits for it then takes over.
        """
        key, answers, lock = self._key(answer), self._shared.answers, self._shared.lock
        while not (abandoned and abandoned.is_set()):
            mine = Future[Records]()
            with lock:
                shared = answers.setdefault(key, mine)
                answers.move_to_end(key)
                if len(answers) > _ANSWERS_KEPT:
                    answers.popitem(last=False)
            if shared is mine:
                self._work_out(answer, mine, abandoned or Event(), _estimating if is_estimate else _running)
            with suppress(CancelledError):
                return shared.result()
        raise AbandonedError

    def _work_out(self, answer: Answer, result: Future[Records], abandoned: Event, turns: BoundedSemaphore) -> None:
        rows, fault = None, None
        try:
            with _precedence.urgent(), turns:
                rows = None if abandoned.is_set() else replace(answer, limit=0).records()
        except BaseException as error:
            fault = error
        if rows is None or len(rows) > _LONGEST_KEPT:
            with self._shared.lock:
                self._shared.answers.pop(self._key(answer), None)
        if rows is not None:
            result.set_result(rows)
        elif abandoned.is_set():
            result.cancel()
        else:
            result.set_exception(fault)

    def _key(self, answer: Answer) -> object:
        """An answer outlives the commits that leave its files alone."""
        return answer.sql, *map(repr, answer.values), answer.basis or self.version


class Snapshots:
    """Hands out the latest version of a store that other processes may be changing."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._latest: Snapshot | None = None
        self._shared = _Shared()
        self._lock = Lock()

    def _definition(self) -> str:
        """It changes with the settings, the declarations, the lookups and the rules."""
        marks = [str(declarations_in(self.folder.path))]
        for path in (self.folder.state_file, self.folder.settings_file):
            with suppress(OSError):
                marks.append(str(path.stat().st_mtime_ns))
        return " ".join(marks)

    def version(self) -> str:
        folder, marks = self.folder, [self._definition()]
        if isinstance(folder.storage, LocalStorage):
            marks += [str(latest_version(folder.storage, name)) for name in catalog_of(folder.path)]
        elif folder.ledger_file.exists():  # every commit passes through it, and asking it takes no request
            with folder.faults(), closing(Ledger(folder.ledger_file)) as ledger:
                marks += [str(ledger.last_batch()), str(len(ledger.pending()))] if ledger.is_ready() else []
        return xxh3_64_hexdigest(" ".join(marks).encode())

    def latest(self) -> Snapshot:
        with self._lock:
            version = self.version()
            if not self._latest or self._latest.version != version:
                definition, (settings, fault) = self._definition(), self._settings()
                if self._shared.definition != definition:
                    self._shared = _Shared(definition, self._engine(settings))
                self._latest = Snapshot(self.folder, settings, version, self._shared)
                self._latest.settings_fault = fault
            return self._latest

    def _settings(self) -> tuple[Settings, ZebraError | None]:
        try:
            return self.folder.settings(), None
        except ZebraError as fault:
            if not self._latest:
                raise
            return self._latest.settings, fault

    def _engine(self, settings: Settings) -> Engine | None:
        """One that reads S3 is shown its objects once, and so serves one snapshot."""
        if not isinstance(storage := self.folder.storage, LocalStorage):
            return None
        if (last := self._shared.engine) and (last.timezone, last.limits) == (settings.timezone, settings.cache.limits):
            return last  # earlier snapshots are still at work in it
        return Engine(storage, {}, settings.timezone, settings.cache.limits, cache_folder(self.folder.path))
