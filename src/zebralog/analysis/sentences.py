"""An explanation in plain English or Chinese, and as records."""

import json
import shlex
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from zebralog.analysis.causes import Cause, Explanation
from zebralog.core.declaration import LANGUAGES
from zebralog.core.errors import unknown
from zebralog.core.units import in_unit
from zebralog.query.comparison import Span

_WORDS = {
    "span": ("{since} to {until}", "{since} 至 {until}"),
    "whole": (
        "{measure} came to {value} from {span} ({zone}), against {expected} {basis}.",
        "{span}（{zone}）{measure}为 {value}，{basis}为 {expected}。",
    ),
    "days": ("at the same hours on {days}", "{days} 的同一时段"),
    "before": ("for such a span in the time just before, from {span}", "此前（{span}）同样长的时间"),
    "given": ("from {span}", "{span} "),
    "left out": ("Left out, being unusual themselves: {spans}.", "未计入本身异常的时段：{spans}。"),
    "chance": ("That is within chance, and no slice stands out.", "这在随机波动范围内，没有哪一部分异常。"),
    "from": ("From {time}, ", "自 {time} 起，"),
    "older": ("From {time} or earlier, ", "自 {time} 或更早起，"),
    "rose": ("{measure} rose from {expected} to {value}", "{measure}从 {expected} 升至 {value}"),
    "fell": ("{measure} fell from {expected} to {value}", "{measure}从 {expected} 降至 {value}"),
    "stayed": ("{measure} stayed near {value}", "{measure}保持在 {value} 左右"),
    "changed": ("{change} where {slice}", "{slice} 的{change}"),
    "everything": ("{change} in everything alike", "各处的{change}，并非某一部分所致"),
    "everything else": ("{change} in everything else", "其余各处的{change}"),
    "new": ("there are rows where {slice}, which had none: {change}", "出现了此前没有的 {slice}：{change}"),
    "gone": ("there are no rows where {slice}: {change}", "{slice} 不再有记录：{change}"),
    "all new": ("there are rows, where there were none: {change}", "出现了此前没有的记录：{change}"),
    "all gone": ("there are no rows at all: {change}", "完全没有记录：{change}"),
    "shifted": (
        "traffic shifted: rows where {slice} went from {before} to {now} of it, and their {measure} is {level}",
        "流量构成改变：{slice} 的占比从 {before} 变为 {now}，其{measure}为 {level}",
    ),
    "elsewhere": (", against {value} elsewhere", "，其余为 {value}"),
    "rise": ("; that is {share} of the rise.", "，占升幅的 {share}。"),
    "drop": ("; that is {share} of the drop.", "，占降幅的 {share}。"),
    "hidden": ("; the total hides it.", "，但总量掩盖了这一变化。"),
    "overlaps": ("Or, drawn another way: ", "换一种划分："),
    "swings": (
        "Not sure: it often swings, though it went further than in any earlier span.",
        "尚不能确定：它经常波动，不过此次超出了所有对照时段。",
    ),
    "few baselines": (
        "Not sure: there are too few earlier spans to tell this from an ordinary swing.",
        "尚不能确定：对照时段太少，无法排除平常的波动。",
    ),
    "no rhythm": (
        "Not sure: with no earlier day to compare, this may be the daily rhythm.",
        "尚不能确定：没有更早的日期可供对照，这可能只是每天的起伏。",
    ),
    "side": ("{change}, while {others}.", "{change}，而{others}。"),
    "sides": ("{change}.", "{change}。"),
    "beside": (
        "In {dataset}, the {column} {text} rose from {expected} to {value}.",
        "{dataset} 中，{column} {text} 从 {expected} 次升至 {value} 次。",
    ),
    "under one": ("under 1", "不到 1"),
    "absent": ("{column} is absent", "{column} 为空"),
    "same": (" ({columns})", "（{columns}）"),
    "and": (" and ", " 且 "),
    "comma": (", ", "，"),
    "space": (" ", ""),
}
_LONGEST_VALUE = 200


class Wording:
    def __init__(self, explanation: Explanation, language: str = "en") -> None:
        if language not in LANGUAGES:
            raise unknown("language", language, LANGUAGES)
        self._found, self._language, self._zone = explanation, language, ZoneInfo(explanation.timezone)

    def summary(self) -> str:
        """The whole change, and what it is measured against."""
        found, say = self._found, self._say
        reach = min(since for since, _ in found.baselines), max(until for _, until in found.baselines)
        days = say("comma").join(f"{since.astimezone(self._zone):%m-%d}" for since, _ in sorted(found.baselines))
        whole = say(
            "whole",
            **self._amounts(found.measure, found.value, found.expected),
            span=self._span(found.selection.ends),
            zone=found.timezone,
            basis=say(found.basis, days=days, span=self._span(reach)),
        )
        parts = [_capitalized(whole, self._name(found.measure) != found.measure)]
        if found.left_out:
            parts.append(say("left out", spans=say("comma").join(map(self._span, found.left_out))))
        if not found.answers:
            parts.append(say("chance"))
        return say("space").join(parts)

    def sentence(self, cause: Cause) -> str:
        found, say = self._found, self._say
        opening = say("older" if cause.may_be_older else "from", time=self._time(cause.start))
        direction = "rise" if (found.value or 0) > (found.expected or 0) else "drop"
        ending = say("hidden" if cause.is_hidden else direction, share=f"{cause.share:.0%}")
        first = (say("overlaps") if cause.overlaps else "") + opening + self._event(cause) + ending
        return say("space").join([first, *self._remarks(cause)])

    def command(self, cause: Cause) -> str:
        """It prints the cause's rows; of a slice that is gone, those of the nearest baseline."""
        found = self._found
        since, until = found.baselines[0] if cause.kind == "gone" else found.selection.ends
        if since and until and cause.kind != "gone" and since < cause.start < until:
            since = cause.start
        words = ["zebra", "export", found.dataset.measures[found.measure].view or found.dataset.name]
        for option, time in (("--since", since), ("--until", until)):
            words += [option, time.astimezone(self._zone).isoformat()] if time else []
        words += [word for item in cause.filters for word in ("--where", str(item))]
        return shlex.join([*words, "--to", "-"])

    def records(self) -> list[dict[str, Any]]:
        """The answers, the best first."""
        return [
            {
                "where": dict(cause.where),
                "value": cause.value,
                "expected": cause.expected,
                "share": cause.share,
                "kind": cause.kind,
                "start": cause.start.astimezone(self._zone),
                "same": dict(cause.same),
                "overlaps": cause.overlaps,
                "sure": not self._doubt(cause),
                "sentence": self.sentence(cause),
                "command": self.command(cause),
            }
            for cause in self._found.answers
        ]

    def _event(self, cause: Cause) -> str:
        found, say, slice = self._found, self._say, self._slice(cause)
        if shift := cause.shift:
            level = self._amount(found.measure, cause.expected if cause.value is None else cause.value)
            shares = {"before": f"{shift.usual_share:.1%}", "now": f"{shift.share:.1%}"}
            text = say("shifted", slice=slice, measure=self._name(found.measure), level=level, **shares)
            if shift.elsewhere is not None:
                text += say("elsewhere", value=self._amount(found.measure, shift.elsewhere))
            return text
        change = self._change(found.measure, cause.value, cause.expected)
        if cause.where:
            return say(cause.kind, change=change, slice=slice)
        if cause.kind != "changed":
            return say(f"all {cause.kind}", change=change)
        return say("everything" if cause is found.answers[0] else "everything else", change=change)

    def _remarks(self, cause: Cause) -> Iterator[str]:
        say, comma = self._say, self._say("comma")
        if doubt := self._doubt(cause):
            yield say(doubt)
        sides = sorted(cause.sides, key=lambda side: -abs(side.value - side.expected))  # the one to blame leads
        if changed := [self._change(*side[:3]) for side in sides if side.has_changed]:
            others = [say("stayed", **self._amounts(*side[:3])) for side in cause.sides if not side.has_changed]
            yield _capitalized(
                say("side" if others else "sides", change=comma.join(changed), others=comma.join(others))
            )
        for rise in cause.rises:
            counts = {"value": f"{rise.value:,.0f}", "expected": f"{rise.expected:,.0f}"}
            yield say("beside", dataset=rise.dataset, column=rise.column, text=f"“{_cut(rise.text)}”", **counts)

    def _doubt(self, cause: Cause) -> str | None:
        return "swings" if cause.often_swings else self._found.doubt

    def _slice(self, cause: Cause) -> str:
        def conditions(where: Mapping[str, object]) -> Iterator[str]:
            for column, value in where.items():
                yield self._say("absent", column=column) if value is None else f"{column} = {_cut(value)}"

        # Beside a cell's name, the other columns of its row in a lookup, such as a serial number, say nothing.
        dimensions = self._found.dataset.dimensions
        names = {name for column in cause.where if column in dimensions for name in dimensions[column].names}
        known = {*names, *self._found.dataset.columns} if names & cause.same.keys() else cause.same
        told = {column: value for column, value in cause.same.items() if column in known}
        same = self._say("same", columns=self._say("comma").join([*conditions(told)][:3]))
        return self._say("and").join(conditions(cause.where)) + (same if cause.same else "")

    def _change(self, measure: str, value: float | None, expected: float | None) -> str:
        return self._say(
            "rose" if (value or 0) > (expected or 0) else "fell", **self._amounts(measure, value, expected)
        )

    def _amounts(self, measure: str, value: float | None, expected: float | None) -> dict[str, str]:
        amounts = {"value": self._amount(measure, value), "expected": self._amount(measure, expected)}
        return amounts | {"measure": self._name(measure)}

    def _amount(self, measure: str, value: float | None) -> str:
        declared, value = self._found.dataset.measures[measure], value or 0.0
        # What is expected of a count is a mean of earlier spans. A measure that names no unit may be no count.
        is_count = declared.unit == "count" and (declared.additive or declared.sql.lower().startswith("count"))
        if is_count and 0 < value < 1:
            return self._say("under one")
        return ("-" if value < 0 else "") + in_unit(round(abs(value)) if is_count else abs(value), declared.unit)

    def _name(self, measure: str) -> str:
        label = self._found.dataset.measures[measure].label
        text = getattr(label, self._language, None) or label
        if not text or ", " in text:  # such as "Time, p95", which would break the sentence
            return f" {measure} " if self._language == "zh" else measure
        return text[:1].lower() + text[1:] if text[1:2].islower() else text

    def _span(self, span: Span | tuple[datetime | None, datetime | None]) -> str:
        since, until = (self._time(end) if end else "" for end in span)
        return self._say("span", since=since, until=until.removeprefix(since[: len("2000-01-01 ")]))

    def _time(self, time: datetime) -> str:
        local = time.astimezone(self._zone)
        return f"{local:%F %T}" if local.second else f"{local:%F %R}"

    def _say(self, key: str, **values: object) -> str:
        text = _WORDS[key][LANGUAGES.index(self._language)].format(**values)
        return text.replace("） ", "）") if self._language == "zh" else text  # a full-width bracket has its own space


def _cut(value: object) -> str:
    text = json.dumps(value) if isinstance(value, bool) or value == "" else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _capitalized(text: str, is_label: bool = True) -> str:
    return text[:1].upper() + text[1:] if is_label else text
