"""What an alert's messages say, in English or Chinese."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from zebralog.alerts.episodes import MOST_VALUES, AlertEpisode, Member, Numbers
from zebralog.alerts.receivers import Message
from zebralog.alerts.rules import AlertRule
from zebralog.alerts.windows import moment_at
from zebralog.core.declaration import LANGUAGES, Dataset
from zebralog.core.units import in_unit
from zebralog.query.filters import Filter

_WORDS = {
    "firing": ("Firing: {rule} – {what}", "告警：{rule} – {what}"),
    "resolved": ("Resolved: {rule} – {what}", "已恢复：{rule} – {what}"),
    "unknown": ("Ended without rows: {rule} – {what}", "因无记录而结束：{rule} – {what}"),
    "test": ("Test: {rule} – {what}", "测试：{rule} – {what}"),
    "condition": ("{when} in {dataset}", "{dataset} 的 {when}"),
    "silence": ("no rows in {dataset}", "{dataset} 没有新记录"),
    "incident": ("an incident in {dataset}", "{dataset} 出现故障"),
    "any": ("any dataset", "任一数据集"),
    "values": ("{count} values of {columns}", "{count} 个 {columns}"),
    "met": ("{what}, over {over}, since {since}.", "自 {since} 起，{what}（统计窗口 {over}）。"),
    "silent": ("There are {what} since {since}, for over {over}.", "自 {since} 起，{what}，已超过 {over}。"),
    "older": ("{time} or earlier", "{time} 或更早"),
    "last row": ("last row at {time}", "最后一条记录在 {time}"),
    "more": ("and {count} more", "另有 {count} 个"),
    "likely": ("Likely cause: {sentence}", "很可能的原因：{sentence}"),
    "unsure": ("A possible cause, not confirmed: {sentence}", "可能的原因（尚未确认）：{sentence}"),
    "no cause": ("No cause stands out against earlier rows.", "与此前的记录相比，未发现明显的原因。"),
    "over": ("It is over: {what}, from {since} to {last}.", "已结束：{what}，自 {since} 至 {last}。"),
    "back": ("Rows are arriving again. There were {what} after {since}.", "记录已恢复。此前自 {since} 起，{what}。"),
    "no rows": (
        "No rows have come since {time}, so it is not known whether this is a recovery.",
        "自 {time} 起没有新记录，因此无法确定是否已经恢复。",
    ),
    "sample": (
        "This is a test, and nothing is wrong. You will get a message here for: {what}.",
        "这是一条测试消息，并无异常。此规则的告警内容为：{what}。",
    ),
    "link": ("Dashboard: ", "仪表盘："),
    "brackets": (" ({text})", "（{text}）"),
    "absent": ("(absent)", "（空）"),
    "comma": (", ", "，"),
}
_MOST_LISTED, _LONGEST_VALUE, _LONGEST_SENTENCE = 5, 120, 700
_LINK_WINDOWS = 4  # before the start, to show what is usual


@dataclass(frozen=True)
class AlertWording:
    rule: AlertRule
    dataset: Dataset | None
    timezone: str
    dashboard: str

    def firing(self, episode: AlertEpisode, cause: Mapping[str, Any] | None) -> Message:
        """`cause` has a `sentence`, and says whether it is `sure`. It is empty if none was found."""
        rule, members = self.rule, episode.failing or episode.members
        what, since = self._what(members), self._time(episode.since, with_zone=True)
        since = self._say("older", time=since) if episode.may_be_older else since
        opening = self._say(
            "silent" if rule.kind == "silence" else "met", what=what, since=since, over=_span(rule.over)
        )
        lines = [] if rule.kind == "incident" else [opening, *self._listed(members)]
        if cause and cause["sure"] and rule.kind == "incident":
            lines.append(_cut(cause["sentence"], _LONGEST_SENTENCE))
        elif cause:
            sentence = _cut(cause["sentence"], _LONGEST_SENTENCE)
            lines.append(self._say("likely" if cause["sure"] else "unsure", sentence=sentence))
        elif cause is not None:
            lines.append(self._say("no cause"))
        return self._message("firing", what, lines, self._link(episode, members), "failure")

    def ending(self, episode: AlertEpisode, rows_end: float | None = None) -> Message:
        """`rows_end` is given if it ended only because no more rows came."""
        what, link = self._what(episode.members), self._link(episode, episode.members, is_over=True)
        times = {"since": self._time(episode.since, with_zone=True), "last": self._time(episode.last)}
        if rows_end is not None:
            lines = [self._say("no rows", time=self._time(rows_end, with_zone=True))]
            return self._message("unknown", what, lines, link, "warning")
        lines = [self._say("back" if self.rule.kind == "silence" else "over", what=what, **times)]
        return self._message("resolved", what, lines, link, "success")

    def sample(self) -> Message:
        what = self._what({})
        return self._message("test", what, [self._say("sample", what=what)], self._link(None, {}), "info")

    def _message(
        self,
        state: str,
        what: str,
        lines: Sequence[str],
        link: str,
        kind: Literal["info", "success", "warning", "failure"],
    ) -> Message:
        lines, label = [*map(_on_one_line, lines)], self._say("link")
        html = "".join(f"<p>{escape(line)}</p>\n" for line in lines)
        html += f'<p>{label}<a href="{escape(link)}">{escape(link)}</a></p>\n'
        subject = _on_one_line(self._say(state, rule=self.rule.name, what=what))
        return Message(subject, "\n".join([*lines, label + link]), html, kind)

    def _what(self, members: Mapping[str, Member]) -> str:
        rule, slices = self.rule, [json.loads(key) for key in members]
        dataset = self.dataset.name if self.dataset else self._say("any")
        parts = [*map(str, rule.filters)]
        if len(slices) > 1:
            count = f"{len(slices):,}" if len(slices) < MOST_VALUES else f"{MOST_VALUES:,}+"
            parts.append(self._say("values", count=count, columns=self._say("comma").join(slices[0])))
        elif slices and slices[0] and rule.kind != "incident":  # whose cause may be unsure
            parts.append(self._slice(slices[0]))
        what = self._say(rule.kind, when=" and ".join(rule.when), dataset=dataset)
        return what + self._say("brackets", text=self._say("comma").join(parts)) if parts else what

    def _listed(self, members: Mapping[str, Member]) -> Iterator[str]:
        def rank(key: str) -> float:
            if not (tests := self.rule.conditions):
                return members[key].since
            value = members[key].numbers.get(tests[0].column) or 0
            return value if "<" in tests[0].operator else -value

        for key in sorted(members, key=rank)[:_MOST_LISTED]:
            member = members[key]
            said = self._numbers(member.numbers) or self._say("last row", time=self._time(member.since))
            if len(members) > 1:
                yield f"• {self._slice(json.loads(key))}: {said}"
            elif member.numbers:
                yield f"• {said}"
        if len(members) > _MOST_LISTED:
            yield f"• {self._say('more', count=f'{len(members) - _MOST_LISTED:,}')}"

    def _slice(self, where: Mapping[str, str | None]) -> str:
        values = {
            name: self._say("absent") if text is None else _cut(text, _LONGEST_VALUE) for name, text in where.items()
        }
        return self._say("comma").join(f"{name} = {text}" for name, text in values.items())

    def _numbers(self, numbers: Numbers) -> str:
        said = []
        for name, value in numbers.items():
            if self.dataset and value is not None:
                measure = self.dataset.measures[name]
                label = getattr(measure.label, self.rule.language, None) or measure.label or name
                said.append(f"{label} {in_unit(int(value) if value == int(value) else value, measure.unit)}")
        return self._say("comma").join(said)

    def _link(self, episode: AlertEpisode | None, members: Mapping[str, Member], is_over: bool = False) -> str:
        pairs, filters, margin = [], self.rule.filters, _LINK_WINDOWS * self.rule.over
        if episode:
            ends = {"since": episode.since - margin} | ({"until": episode.last + margin} if is_over else {})
            pairs += [(name, f"{moment_at(time):%FT%TZ}") for name, time in ends.items()]
        slices = [json.loads(key) for key in members]
        # Several values of several columns would also let in their mixtures.
        if slices and (len(slices) == 1 or (len(slices) <= _MOST_LISTED and len(slices[0]) == 1)):
            own = [Filter.equal(*pair) for each in slices for pair in each.items()]
            if all(len(item.value) <= _LONGEST_VALUE for item in own):
                filters = [item for item in filters if item.operator != "=" or item.column not in slices[0]] + own
        if self.dataset and (not episode or episode.view == self.dataset.name):  # the page has only that view's columns
            measures = [name for member in [*members.values()][:1] for name in member.numbers]
            pairs += [("where", str(item)) for item in filters] + [("measure", name) for name in measures[:1]]
        query = urlencode([*pairs, ("lang", self.rule.language)], quote_via=quote, safe=":")
        return f"{self.dashboard}/{quote(self.dataset.name) if self.dataset else ''}?{query}"

    def _time(self, seconds: float, with_zone: bool = False) -> str:
        time = f"{moment_at(seconds).astimezone(ZoneInfo(self.timezone)):%F %R}"
        return f"{time} {self.timezone}" if with_zone else time

    def _say(self, key: str, **values: object) -> str:
        return _WORDS[key][LANGUAGES.index(self.rule.language)].format(**values)


def _span(seconds: int) -> str:
    return next(
        f"{seconds // size}{unit}"
        for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))
        if not seconds % size
    )


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _on_one_line(text: str) -> str:
    """A value from a log cannot start a line of its own, or turn the text around."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
