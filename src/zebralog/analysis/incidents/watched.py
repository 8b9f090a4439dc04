"""What a declaration asks to be watched, and the sums that it takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zebralog.analysis.incidents.series import SeriesKind, Sign
from zebralog.analysis.statistics import Percentile, RowSum, statistic_of, view_of
from zebralog.core.declaration import Dataset
from zebralog.datasets import built_in_names

_SIGNS: dict[str | None, tuple[Sign, ...]] = {"lower": (1,), "higher": (-1,), None: (1, -1)}
# Their values fall silent with each release.
_SHORT_LIVED = re.compile(r"(?:^|_)(?:version|ver|release|build|commit|revision|sha|pod|container)(?:_name|_id)?$|版本")


@dataclass(frozen=True)
class Watched:
    name: str  # of the measure
    view: str
    kind: SeriesKind
    signs: tuple[Sign, ...]
    sums: Mapping[str, str]  # aggregates, named as in a `Series`

    @classmethod
    def of(cls, dataset: Dataset, name: str) -> "Watched":
        """Raises a UsageError if there is no such measure, or if it is not made of sums."""
        statistic, measure = statistic_of(dataset, name), dataset.measures[name]
        kind: SeriesKind
        if isinstance(statistic, Percentile):
            kind = "mean"
            sums = _of_roots(RowSum.of("sum", statistic.value, None), RowSum.of("count", statistic.value, None))
        elif not statistic.bottom:
            kind, sums = "amount", {"top": statistic.top.sql}
        elif measure.unit == "percent":
            kind, sums = "share", statistic.sums
        elif statistic.bottom.sql.startswith("coalesce(count("):
            kind, sums = "mean", _of_roots(statistic.top, statistic.bottom)
        else:
            kind, sums = "ratio", statistic.sums | {"squares": statistic.squares["top_top"], "count": "count(*)"}
        return cls(name, view_of(dataset, name), kind, _SIGNS[measure.better], {"rows": "count(*)"} | sums)


def _of_roots(values: RowSum, count: RowSum) -> dict[str, str]:
    size = f"abs({values.each})"
    roots = f"sum(sign({values.each}) * sqrt({size}))"
    return {"top": roots, "bottom": count.sql, "squares": f"sum({size})", "count": count.sql}


def watched_measures(dataset: Dataset) -> list[str]:
    """A store's own dataset also has its rows counted, so that silence is found."""
    names = [name for name, measure in dataset.measures.items() if measure.watch]
    if _is_own(dataset) and (count := dataset.counting_measure(dataset.name)):
        return [*dict.fromkeys([count, *names])]
    return names


def watched_dimensions(dataset: Dataset) -> Sequence[str]:
    """If a store's own dataset marks none, they are those that its reports list."""
    names = [name for name, dimension in dataset.dimensions.items() if dimension.watch]
    listed = (report.by[0] for report in dataset.reports.values() if len(report.by) == 1)
    lasting = (name for name in listed if not _SHORT_LIVED.search(name))
    return names or [*dict.fromkeys(lasting if _is_own(dataset) else ())]


def _is_own(dataset: Dataset) -> bool:
    return dataset.name not in built_in_names()
