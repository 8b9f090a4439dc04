"""Makes one incident of all the symptoms of one fault, and names its cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain
from statistics import median

from xxhash import xxh3_64_hexdigest

from zebralog.analysis.baselines import same_hours
from zebralog.analysis.causes import Cause, Explanation
from zebralog.analysis.cube import MARK
from zebralog.analysis.dimensions import dimensions_of
from zebralog.analysis.incidents.chance import Departure
from zebralog.analysis.incidents.episodes import CALM, sharpened
from zebralog.analysis.incidents.incident import Incident
from zebralog.analysis.incidents.reading import History, Where
from zebralog.analysis.incidents.series import days_back_alike
from zebralog.analysis.incidents.symptoms import Symptom, remainders
from zebralog.analysis.incidents.usual import WEEK, WEEKS_BACK, usual_of
from zebralog.analysis.remarks import rises_beside, sides_of
from zebralog.analysis.why import explain
from zebralog.core.sqltext import identifier
from zebralog.query.asking import Selection
from zebralog.query.comparison import Span

CROWD = 4  # so many values, or most of a few, that go wrong together have one fault, even with no cause in common
_DILUTED = 0.9
_CALM, _DAY = timedelta(seconds=CALM), timedelta(days=1)


def incidents_of(history: History, symptoms: Sequence[Symptom], since: datetime) -> Iterator[Incident]:
    """The strongest symptom leads, and takes those that its cause explains."""
    left, named = _reaching(symptoms, since), list[tuple[Where, Span]]()
    while left:
        lead = min(left, key=_rank)
        left.remove(lead)
        found = _explanation(history, lead)
        where = _slice_of_value(history, lead, left, found.causes) if lead.dimension else _new_slice(lead, found, named)
        if where is None:
            continue
        span, departure = _sharpened(history, lead, where)
        reach = _widened((min(span[0], lead.span[0]), max(span[1], lead.span[1])))
        near = [each for each in left if _shared(each.span, reach)]
        rest = remainders(history, near, where, reach) if where else _beside_everything(lead, near, span, reach)
        rest |= dict.fromkeys(each for each in near if _is_side_effect(each, span))
        left = [remainder for each in left if (remainder := rest.get(each, each))]
        named.append((where, span))
        own = [lead, *(each for each, remainder in rest.items() if not remainder)]
        if incident := _incident(history, own, found, where, span, departure):
            yield incident


def _rank(symptom: Symptom) -> tuple[bool, bool, float, str, datetime]:
    """Totals say least, so they lead last; and a count of errors says less than their rate."""
    is_error_count = symptom.measure.kind == "amount" and symptom.measure.signs == (1,)
    return not symptom.dimension, is_error_count, -symptom.episode.sigmas, symptom.name, symptom.found


def _reaching(symptoms: Sequence[Symptom], since: datetime) -> list[Symptom]:
    """Without those that ended before that time, and overlap none that is kept: naming them would be wasted."""
    kept = []
    for each in sorted(symptoms, key=lambda each: each.span[1], reverse=True):
        if each.span[1] + _CALM > since:
            kept.append(each)
            since = min(since, each.span[0])
    return kept


def _explanation(history: History, lead: Symptom) -> Explanation:
    """Of its first day at most."""
    span = lead.span[0], min(lead.span[1], lead.span[0] + _DAY)
    return explain(history.session, history.dataset, lead.measure.name, Selection(*span), _same_hours(history, span))


def _same_hours(history: History, span: Span) -> list[Span]:
    return same_hours(span, history.zone, lambda earlier: earlier[0] >= history.span[0])


def _slice_of_value(history: History, lead: Symptom, others: Sequence[Symptom], causes: Sequence[Cause]) -> Where:
    """A cause that explains the lead; else its own value, with any crowd that it is in."""
    alike = [each for each in others if each.change == lead.change]
    peers = [lead, *(each for each in alike if each.dimension == lead.dimension and _coincide(each.span, lead.span))]
    crowd = min(CROWD, max(lead.among // 2 + 1, 2))
    own, values = {str(lead.dimension): lead.value}, sorted({each.value for each in peers}, key=str)

    def clarity(where: Where) -> float:
        return float(_sharpened(history, lead, where)[1].sigmas()[0])

    for where in chain((cause.where for cause in causes), _in_common(history, lead, values)):
        if not where:
            if any(not each.dimension and _shared(each.span, lead.span) for each in alike):
                return {}
            continue
        rest = remainders(history, peers, where, _widened(lead.span))
        if rest[lead] or sum(map(bool, rest.values())) >= max(crowd - 1, len(peers) / 2):
            continue
        # A slice that is drawn too wide shows the fault less clearly than the lead alone does.
        if where == own or clarity(where) >= _DILUTED * clarity(own):
            return where
    return {str(lead.dimension): values} if len(values) >= crowd else own


def _in_common(history: History, lead: Symptom, values: list[object]) -> Iterator[Where]:
    """The smallest slice that held all rows of several values on the day before, such as their base station."""
    if len(values) < 2:
        return
    day, everything = [(lead.span[0] - _DAY, lead.span[0])], history.population(lead.measure.view, {})
    rows = history.population(lead.measure.view, {str(lead.dimension): values})
    is_sole = "(min({0}) = max({0}) AND count({0}) = count(*))::INTEGER"
    tests = {name: is_sole.format(identifier(name)) for name in dimensions_of(everything, lead.measure.name)}
    if shared := [name for name, is_shared in rows.totals(day, tests).items() if is_shared]:
        theirs, groups = (each.grouped(day, {"rows": "count(*)"}, shared) for each in (rows, everything))
        sizes = {name: groups.filter(groups[name] == theirs[name][0])[MARK + "rows"].sum() for name in shared}
        if sizes[smallest := min(shared, key=sizes.__getitem__)] < groups[MARK + "rows"].sum() / 2:
            yield {smallest: theirs[smallest][0]}


def _new_slice(total: Symptom, found: Explanation, named: Sequence[tuple[Where, Span]]) -> Where | None:
    """None if causes that have their incidents already make up most of the change."""
    known = [where for where, span in named if _shared(span, total.span)]
    if sum(cause.share for cause in found.causes if cause.where in known) >= 1 / 2:
        return None
    return next((cause.where for cause in found.causes if cause.where not in known), {})


def _beside_everything(
    lead: Symptom, near: Sequence[Symptom], span: Span, reach: Span
) -> dict[Symptom, Symptom | None]:
    """It takes what came and went with it. A cell that fails during a day of little traffic is left."""
    together = {each for each in near if _coincide(each.span, span)}
    changes = {lead.change, *(each.change for each in together if not each.dimension)}
    return {each: each.without(reach) for each in near if each in together or each.change in changes}


def _is_side_effect(symptom: Symptom, span: Span) -> bool:
    """Traffic that comes and goes with a fault: people retry, give up or move to the next cell. Silence is its own."""
    is_traffic = symptom.measure.kind == "amount" and len(symptom.measure.signs) > 1
    return is_traffic and _coincide(symptom.span, span) and bool(symptom.episode.usual.sums["top"].all())


def _sharpened(history: History, lead: Symptom, where: Where) -> tuple[Span, Departure]:
    """The span of the slice's own series, by quarter hours, and its departure in all of that."""
    (start, end), sign, series = lead.span, lead.episode.sign, lead.series
    if where or lead.dimension:
        around = _widened((start - max(end - start, _CALM), end + max(end - start, _CALM)))
        alike = (back for end in around for back in days_back_alike(end.astimezone(history.zone).weekday()))
        spans = [(around[0] - days * _DAY, around[1] - days * _DAY) for days in {*range(WEEK), *WEEKS_BACK, *alike}]
        series = history.read([lead.measure], where=where, spans=spans).series[lead.measure.name]
        series = replace(series, signs=(sign,))  # so a new client's days without rows count as its usual
    usual, first, last = usual_of(series), series.grid.slot(start), series.grid.slot(end)
    if series is not lead.series:
        first, last = sharpened(series, usual.departure(sign), first, last)
    return (series.grid.time(first), series.grid.time(last)), usual.over(first, last).departure(sign)


def _incident(
    history: History, symptoms: Sequence[Symptom], found: Explanation, where: Where, span: Span, usual: Departure
) -> Incident | None:
    """None if the measure itself did not move that way, as a percentile may not when most rows do."""
    lead, first = symptoms[0], min(symptoms, key=lambda each: (each.found, each.name))
    rows, sql = history.population(lead.measure.view, where), history.dataset.measures[lead.measure.name].sql

    def measured(span: Span) -> float | None:
        return rows.totals([span], {"value": sql})["value"]

    value, cause = measured(span), next((each for each in found.causes if each.where == where), None)
    if lead.measure.kind == "amount":
        value, earlier = value or 0, [float(usual.expected[0])]
    elif lead.measure.kind != "mean" and (bottom := usual.sums["bottom"][0]):
        earlier = [float(usual.expected[0] / bottom)]  # in a small slice, most earlier spans have no failure at all
    else:
        earlier = [each for each in map(measured, found.baselines) if each is not None]
    if value is None or not earlier or lead.episode.sign * (value - (expected := median(earlier))) <= 0:
        return None
    cause = cause or Cause(where, "changed", value, expected, 0, span[0], filters=rows.filters)
    kind = cause.kind if cause.kind != "gone" or not value else "changed"
    cause = replace(cause, value=value, expected=expected, start=span[0], kind=kind)
    if (cause.sides or cause.rises) and span != found.selection.ends:  # they are told as of the incident's own span
        spans = [span, *(_same_hours(history, span) or found.baselines)]
        cause = replace(cause, sides=[*sides_of(rows, spans)], rises=[*rises_beside(rows, where, spans)])
    touched = defaultdict(set)
    for each in symptoms:
        touched[each.dimension].add(each.value)
    return Incident(
        id=xxh3_64_hexdigest(f"{history.dataset.name} {first.name} {first.found}".encode()),
        explanation=replace(found, selection=Selection(*span), answers=[cause]),
        span=span,
        is_ongoing=lead.episode.is_ongoing,
        found=first.found,
        measures=[*dict.fromkeys(each.measure.name for each in symptoms)],
        touched={dimension: len(values) for dimension, values in touched.items() if dimension},
    )


def _widened(span: Span) -> Span:
    return span[0] - _CALM, span[1] + _CALM


def _shared(one: Span, other: Span) -> timedelta:
    return max(min(one[1], other[1]) - max(one[0], other[0]), timedelta())


def _coincide(one: Span, other: Span) -> bool:
    """Whether each lies mostly in the other, give or take the hours in which values are watched."""
    return _shared(one, other) * 2 > max(one[1] - one[0] - _CALM, other[1] - other[0] - _CALM, timedelta())
