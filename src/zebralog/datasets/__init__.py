"""The datasets of a store: the built-in ones, and what `STORE/datasets/NAME.toml` adds.

A built-in dataset is a folder here with a `dataset.toml`. It may have a `formats` module, which only a load imports.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from zebralog.core.declaration import Dataset
from zebralog.core.errors import UsageError, ZebraError, unknown
from zebralog.core.model import Format, LookupReader, StoreState
from zebralog.core.settings import Settings
from zebralog.datasets.declaring import Keys, built_in_keys, declared

FOLDER = "datasets"  # in a store

_HERE = Path(__file__).parent
# The server's pages, and names that SQL could use only in quotes.
_TAKEN = """alerts api bots facts health healthz incidents lookup main metrics rejects rules search sql static stored
    all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check
    collate collation column concurrently constraint create cross default deferrable desc describe distinct do else end
    except false fetch for foreign freeze from full glob grant group having ilike in initially inner intersect into is
    isnull join lambda lateral leading left like limit natural not notnull null offset on only or order outer overlaps
    pivot pivot_longer pivot_wider placing positional primary qualify references returning right select semi show
    similar some summarize symmetric table tablesample then to trailing true union unique unpack unpivot using variadic
    verbose when where window with"""


class Catalog(Mapping[str, Dataset]):
    """It lists the sound datasets. Asking by name for one whose declaration is broken raises its fault."""

    def __init__(self, sound: dict[str, Dataset], faults: dict[str, ZebraError]) -> None:
        self._sound, self.faults = sound, faults

    def __getitem__(self, name: str) -> Dataset:
        return self._sound[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sound)

    def __len__(self) -> int:
        return len(self._sound)

    def named(self, name: str) -> Dataset:
        if fault := self.faults.get(name.lower()):
            raise ZebraError(*fault.args)
        if name.lower() not in self:
            raise unknown("dataset", name, self)
        return self[name.lower()]


def catalog_of(store: Path) -> Catalog:
    return _catalog(declarations_in(store))


def declarations_in(store: Path) -> tuple[tuple[Path, int, int], ...]:
    """Each with what changes when it does."""
    found = []
    for file in sorted((store / FOLDER).glob("[!.]*.toml")):
        with suppress(FileNotFoundError):  # an editor is saving it
            found.append((file, (status := file.stat()).st_mtime_ns, status.st_size))
    return tuple(found)


def check_name(name: str) -> str:
    """Of a new dataset."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise UsageError(f"a dataset cannot be named {name!r}", "use up to 40 of a-z, 0-9 and _, with a letter first")
    views = (view for each in built_in_names() for view in built_in(each).views if view != each)
    if name in _TAKEN.split() or name in views:
        raise UsageError(f"the name {name!r} is taken by Zebra or by SQL", f"choose another, such as {name}_log")
    return name


@cache
def built_in_names() -> list[str]:
    """In the dashboard's order."""
    return sorted((file.parent.name for file in _HERE.glob("*/dataset.toml")), key=lambda n: _keys(n).get("rank", 0))


@cache
def built_in(name: str) -> Dataset:
    return declared(name, _declared_keys(name))


def built_in_lookup(dataset: Dataset, name: str) -> str:
    """The rows that a lookup has before any import, as JSON."""
    file = _HERE / (dataset.records.of if dataset.records else dataset.name) / f"{name}.json"
    return file.read_text("utf-8") if file.exists() else "[]"


def own_variables(dataset: Dataset, settings: Settings, crawler_ranges: Callable[[], str]) -> dict[str, object]:
    """What a built-in dataset's `variables` module works out for its SQL."""
    if not (_HERE / dataset.name / "variables.py").exists():
        return {}
    return dict(import_module(f"{__name__}.{dataset.name}.variables").variables(settings, crawler_ranges()))


def lookup_reader(name: str) -> LookupReader | None:
    """Of a built-in lookup: its dataset's `lookups` module has it in READERS."""
    for dataset in built_in_names():
        if name in built_in(dataset).lookups and (_HERE / dataset / "lookups").is_dir():
            reader: LookupReader = import_module(f"{__name__}.{dataset}.lookups").READERS[name]
            return reader
    return None


def redeclared(name: str, file: Path, own: Keys) -> Dataset:
    """The dataset as it would be if the store's file held these keys."""
    return declared(name, _declared_keys(name) if name in built_in_names() else {}, file, own)


class Formats(list[Format]):
    """In the order of detection, less those of broken declarations."""

    faults: dict[str, ZebraError]


def all_formats(catalog: Catalog, settings: Settings, state: StoreState, encoding: str = "utf-8") -> Formats:
    """Within a dataset, the user's own and then the most particular come first."""
    found = Formats()
    found.faults = dict(catalog.faults)
    for name in dict.fromkeys([*built_in_names(), *catalog]):
        try:
            found += declared_formats(catalog[name], settings, encoding) if name in catalog else []
        except ZebraError as error:
            found.faults[name] = error
        module = _formats_module(name)
        takers = [each for each in catalog.values() if each.records and each.records.of == name]
        found += module.formats(settings, encoding, state, *takers) if module and hasattr(module, "formats") else []
    found.sort(key=lambda format: -format.precedence)
    return found


def declared_formats(dataset: Dataset, settings: Settings, encoding: str) -> list[Format]:
    from zebralog.datasets.generic.formats import declared_format, formats_of

    make = getattr(_formats_module(dataset.name), "declared_format", declared_format)
    own = built_in(dataset.name).formats if dataset.name in built_in_names() else {}
    return formats_of(dataset, settings, encoding, make, [key for key in own if own[key] == dataset.formats[key]])


def _formats_module(name: str) -> ModuleType | None:
    has_one = name in built_in_names() and (_HERE / name / "formats.py").exists()
    return import_module(f"{__name__}.{name}.formats") if has_one else None


@cache
def _keys(name: str) -> Keys:
    return built_in_keys(_HERE / name)


def _declared_keys(name: str) -> Keys:
    return {key: value for key, value in _keys(name).items() if key != "rank"}


@lru_cache(maxsize=16)
def _catalog(files: tuple[tuple[Path, int, int], ...]) -> Catalog:
    sound, faults = {name: built_in(name) for name in built_in_names()}, {}
    for file, *_ in files:
        name = file.stem.lower()
        try:
            dataset = declared(check_name(name), _declared_keys(name) if name in built_in_names() else {}, file)
            _check_apart(dataset, [other for other in sound.values() if other.name != name])
            sound[name] = dataset
        except ZebraError as error:
            sound.pop(name, None)
            faults[name] = ZebraError(error.cause, error.remedy, str(file))
    return Catalog(sound, faults)


def _check_apart(dataset: Dataset, others: list[Dataset]) -> None:
    for other in others:
        mine, theirs = dataset.records, other.records
        if mine and theirs and other.name not in built_in_names() and (both := {*mine.types} & {*theirs.types}):
            raise ZebraError(f"records.types: the dataset {other.name} takes {min(both)} already", "leave it out")
        for key in ("views", "inner_views", "macros", "publish", "layouts"):
            if shared := getattr(dataset, key).keys() & getattr(other, key).keys():
                raise ZebraError(
                    f"{key}.{min(shared)}: the dataset {other.name} has this name already", "give it another"
                )
