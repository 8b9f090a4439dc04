"""Decides which field of a home-made access log is which nginx variable."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from zebralog.formats.contents import (
    FEW,
    PORTS,
    are_own_machines,
    are_private,
    are_seconds,
    are_statuses,
    misfit,
)
from zebralog.formats.splitting import LogField
from zebralog.formats.variables import MAYBE_FORWARDED, TIMES

_NEEDED = {"time": TIMES, "client": ["remote_addr"], "request": ["request", "request_uri"], "status": ["status"]}
DURATIONS = {"s": "request_time", "ms": "request_time_ms", "us": "request_time_us", "ns": "request_time_ns"}  # by unit
_HAPROXY_ESCAPES = re.compile("(?:#[89A-F][0-9A-F]){2}|#22.*#22")
NUMERIC = ("status", "body_bytes_sent", *DURATIONS.values())


def unit_of(field: LogField) -> str:
    """The one that all its values end in, if any, with the space before it."""
    units = {value.lstrip("0123456789.-") for value in field.values}
    return unit if len(units) == 1 and (unit := units.pop()).lstrip() in DURATIONS else ""


def _is_private(field: LogField) -> bool:
    return are_private(field.values)


class Placement:
    """Gives variables their places: by key, then by content, and by combined's order only where content agrees."""

    def __init__(self, fields: Sequence[LogField], separator: str) -> None:
        self._fields, self._separator = fields, separator
        self.places: dict[str, int] = {}
        self.doubt: str | None = None
        self.guessed: set[str] = set()
        self._keyed()
        if not self._time():
            return
        for place in (self._request, self._status, self._headers, self._size, self._client, self._forwarded):
            place()
        for place in (self._host, self._user, self._duration):
            place()
        if lacking := [what for what, names in _NEEDED.items() if self.places.keys().isdisjoint(names)]:
            self.doubt = f"no field is clearly the {lacking[0]}"
        self.doubt = self.doubt or ((name := misfit(self._values())) and f"its ${name} holds something else")

    def _values(self) -> dict[str, Sequence[str]]:
        return {name: self._fields[at].values for name, at in self.places.items()}

    def _free(self, *kinds: str) -> list[int]:
        """A field with a key is what its key says, so its content does not count."""
        taken = self.places.values()
        return [
            at for at, field in enumerate(self._fields) if field.kind in kinds and not field.key and at not in taken
        ]

    def _take(self, name: str, candidates: Sequence[int]) -> None:
        """Of several that differ, none."""
        if len({self._fields[at].values for at in candidates}) == 1:
            self.places.setdefault(name, candidates[0])

    def _guess(self, name: str, candidates: Sequence[int], what: str) -> None:
        self._take(name, candidates)
        if candidates and name not in self.places:
            self.places[name] = candidates[0]
            self.guessed.add(name)
            numbers = " and ".join(str(at + 1) for at in sorted(candidates[:2]))
            self.doubt = self.doubt or f"fields {numbers} could each be the {what}"

    def _keyed(self) -> None:
        # bytes_sent counts the headers too, so it is the size only where no other key is.
        for at, field in sorted(enumerate(self._fields), key=lambda each: each[1].key[:-1] == "bytes_sent"):
            name = field.named
            if name == "host" and field.kind == "address":  # as in LTSV
                continue
            if name == "request" and field.kind == "path":
                name = "request_uri"
            if name == "request_time" and field.kind in ("duration", "number"):  # a whole number could be in any unit
                name = DURATIONS.get(unit_of(field).lstrip())
            if name in NUMERIC and field.kind not in ("number", "decimal", "duration", "empty"):
                continue
            if name and name != "time" and not misfit({name: field.values}):
                self.places.setdefault(name, at)

    def _time(self) -> bool:
        times = [at for at, field in enumerate(self._fields) if field.kind == "time"]
        times = times or [
            at for at, field in enumerate(self._fields) if all(re.fullmatch(r"1\d{9}", each) for each in field.values)
        ]
        spellings = {"time_local": r"\d+/[A-Za-z]", "time_iso8601": r"\d{4}[-/]", "msec": ""}
        for name, start in spellings.items():
            if found := [at for at in times if re.match(start, self._fields[at].values[0])]:
                self._guess(name, found, "time")
                return True
        return False

    def _request(self) -> None:
        self._guess("request", self._free("request"), "request")
        if "request" in self.places:
            if any(map(_HAPROXY_ESCAPES.search, self._fields[self.places["request"]].values)):
                self.doubt = self.doubt or "its requests have HAProxy's escapes"
            return
        self._take("request_method", self._free("method"))
        self._take("server_protocol", self._free("protocol"))
        if (method := self.places.get("request_method")) is not None:
            beside = [at for at in self._free("path", "URL") if at == method + 1]
            self._guess("request_uri", beside or self._free("path"), "URL")

    def _end_of_request(self) -> int:
        return max(self.places.get(name, -1) for name in ("request", "request_uri", "server_protocol"))

    def _status(self) -> None:
        found = [at for at in self._free("number") if are_statuses(self._fields[at].values)]
        found = [at for at in found if any(len(value) == 3 for value in self._fields[at].values)]
        self._guess("status", [at for at in found if at == self._end_of_request() + 1] or found, "status")

    def _headers(self) -> None:
        fields, last = self._fields, len(self._fields) - 1

        def is_whole(at: int) -> bool:
            return bool(fields[at].opening) or self._separator != " "

        agents = self._free("agent")
        self._guess("http_user_agent", [at for at in agents if is_whole(at)], "agent")
        if agents and "http_user_agent" not in self.places and fields[agents[0]].values[0].startswith("Mozilla/"):
            self._take("http_user_agent", [at for at in agents[:1] if at == last])
            if agents[0] != last:
                self.doubt = self.doubt or "the agent has no quotes to show where it ends"
        agent = self.places.get("http_user_agent")
        urls = [at for at in self._free("URL") if not self._is_own_url(fields[at])]
        self._take("http_referer", [at for at in urls if agent == at + 1] or urls)
        # Side by side, one shows where the other is, unless a neighbour could be it just as well.
        blank = [at for at in self._free("empty") if is_whole(at)]
        if agent is not None and not urls and agent - 1 in blank and agent - 2 not in blank:
            self._take("http_referer", [agent - 1])
        if (referrer := self.places.get("http_referer")) is not None:
            after = [at for at in self._free("empty", "name", "word", "text") if at == referrer + 1 and is_whole(at)]
            self._take("http_user_agent", after)

    def _is_own_url(self, field: LogField) -> bool:
        at = self.places.get("request", self.places.get("request_uri"))
        if at is None or field.has_gaps:
            return False
        paths = [value.split(" ")[1] if " " in value else value for value in self._fields[at].values]
        return set(paths) != {"/"} and all(map(str.endswith, field.values, paths))

    def _size(self) -> None:
        if (status := self.places.get("status")) is None or "body_bytes_sent" in self.places:
            return
        numbers = [at for at in self._free("number") if not self._is_port(at)]
        is_twinned = any(self._fields[at].values == self._fields[status].values for at in numbers)
        if is_twinned and status != self._end_of_request() + 1:  # a proxy's log, which has several sizes too
            self._take("body_bytes_sent", self._acting_as_sizes(numbers))
            return
        numbers += [at for at in self._free("empty") if at == status + 1 and not self._fields[at].opening]
        marks = [at for at in self.places.values() if self._fields[at].kind != "time"]
        start = max((at for at in marks if at < status), default=-1)
        end = min((at for at in marks if at > status), default=len(self._fields))
        near = sorted(at for at in numbers if status < at < end) or [at for at in numbers if start < at == status - 1]
        if near[:1] == [status + 1] and status + 2 not in near:
            near = near[:1]
        vanishing, steady = self._signs_of_size(numbers)
        if len(near) != 1:
            near = self._acting_as_sizes(numbers) or near
        elif near[0] not in vanishing | steady:
            near = sorted(vanishing & steady) or near
        self._guess("body_bytes_sent", near, "size")

    def _urls(self) -> Sequence[str]:
        return self._fields[self.places.get("request", self.places.get("request_uri", 0))].values

    def _is_port(self, at: int) -> bool:
        return PORTS.issuperset(self._fields[at].values) and len(set(self._urls())) > len(set(self._fields[at].values))

    def _acting_as_sizes(self, numbers: Sequence[int]) -> list[int]:
        vanishing, steady = self._signs_of_size(numbers)
        return sorted(vanishing & steady or vanishing | steady)

    def _signs_of_size(self, numbers: Sequence[int]) -> tuple[set[int], set[int]]:
        """The fields that are 0 for a response without a body, and those that mostly stay the same for a URL."""
        statuses, urls = self._fields[self.places["status"]].values, self._urls()
        vanishing, steady = [], []
        for at in numbers:
            by_status, by_url = defaultdict(list), defaultdict(list)
            for url, status, size in zip(urls, statuses, self._fields[at].values, strict=True):
                by_status[status].append(size)
                by_url[url, status].append(size)
            sent, bodiless = by_status["200"], {*by_status["204"], *by_status["304"]}
            if len(set(self._fields[at].values)) == 1 or sum(len(size) > 2 for size in sent) * 2 <= len(sent):
                continue  # a port, or a few milliseconds
            if bodiless and bodiless <= {"0", "-"}:
                vanishing.append(at)
            repeats = [size == sizes[0] for sizes in by_url.values() for size in sizes[1:]]
            if len(repeats) > 2 and repeats.count(False) <= len(repeats) * FEW:
                steady.append(at)
        return set(vanishing), set(steady)

    def _client(self) -> None:
        fields, request = self._fields, self._end_of_request()
        found = self._free("address", "address with a port", "list of addresses")
        # After the request, an address with a port is an upstream's, and one after the agent a header's.
        late = [at for at in found if fields[at].kind == "address" and not fields[at].has_gaps]
        rivals = [at for at in late if at > request and not fields[at].opening and not _is_private(fields[at])]
        late = [at for at in late if at - 1 in self.places.values()]
        late = [at for at in late if fields[at - 1].opening == fields[at].opening == fields[0].opening]
        keyed = [at for at, field in enumerate(fields) if field.named == "host" and field.kind == "address"]
        names = [at for at in self._free("host name") if at == 0 and self.places.get("time_local") == 3]
        found = [at for at in found if at < request] or keyed or names or (late if len(found) == 1 else [])
        preferences: list[Callable[[LogField], bool]] = [
            lambda field: field.kind != "list of addresses" and not field.has_gaps,
            lambda field: not field.opening,
            lambda field: not all(value.endswith((":80", ":443")) for value in field.values),
            lambda field: len(set(field.values)) > 1,
            lambda field: not _is_private(field),
        ]
        for is_likelier in preferences:
            found = [at for at in found if is_likelier(fields[at])] or found
        if len(found) == 1 and len(set(fields[found[0]].values)) == 1 and not _is_private(fields[found[0]]):
            # The first may be the server's.
            found += [at for at in rivals if at - 1 != self.places.get("http_user_agent")]
        self._guess("remote_addr", found, "client")
        if found and all(re.fullmatch(r"[^\[]*::.*:[0-9]{4}", value) for value in fields[found[0]].values):
            self.doubt = self.doubt or "the client's last digits could be a port"

    def _forwarded(self) -> None:
        fields, client = self._fields, self.places.get("remote_addr", -2)
        after_agent = self.places.get("http_user_agent", self.places.get("body_bytes_sent", -2)) + 1
        found = self._free("list of addresses") or [
            at
            for at in self._free("address")
            if at == after_agent or fields[at].opening or (fields[at].has_gaps and abs(at - client) == 1)
        ]
        clients = fields[max(client, 0)].values
        found = [
            at for at in found if (at >= after_agent and fields[at].opening != "[") or fields[at].values != clients
        ]
        found = [at for at in found if not are_own_machines(fields[at].values, clients)]
        found = found or [at for at in self._free("empty") if at == client + 1 and fields[at].opening == "("]
        if not found and self._free("empty")[-1:] == [after_agent] == [len(fields) - 1]:
            # nginx's own `main`, unless later lines show an upstream there
            self._take(MAYBE_FORWARDED, [after_agent] if fields[after_agent].opening == '"' else [])
        if found and (fields[found[0]].kinds or fields[found[0]].opening == "("):
            self._take("http_x_forwarded_for", found[:1])

    def _host(self) -> None:
        found = self._free("site", "host name")
        if len({tuple(value.partition(":")[0] for value in self._fields[at].values) for at in found}) == 1:
            self._take("host", found[:1])

    def _user(self) -> None:
        """Any word may be a login, so only its place tells: after the client and an empty ident, before the time."""
        at = self.places.get("remote_addr", -9) + 2
        at += self.places.get("http_x_forwarded_for") == at - 1 and at + 1 not in self.places.values()
        is_before_time = any(self.places.get(name) == at + 1 for name in TIMES)
        if (
            is_before_time
            and not self._fields[at].opening
            and (self._fields[at - 1].kind == "empty" or self.places.get("host") == at - 1)
        ):
            self._take("remote_user", [each for each in self._free("empty", "name", "word", "text") if each == at])

    def _duration(self) -> None:
        """nginx writes seconds with three decimals. A whole number could be in any unit."""
        if not self.places.keys().isdisjoint(DURATIONS.values()):
            return
        fields = self._fields
        if len(found := self._free("duration")) == 1:
            if unit := unit_of(fields[found[0]]):
                self._take(DURATIONS[unit.lstrip()], found)
            return
        seconds = {
            at: [float(value) for value in fields[at].values]
            for at in self._free("decimal")
            if all(re.fullmatch(r"[0-9]{1,6}\.[0-9]{3}", value) for value in fields[at].values)
        }
        # The request's time includes its upstreams', so of several it is the longest. A load balancer's stages,
        # which come before the status, include nothing.
        if seconds and (len(self._free("decimal")) == 1 or min(seconds) > self.places.get("status", 0)):
            longest = max(seconds, key=lambda at: sum(seconds[at]))
            self._take("request_time", [longest] if are_seconds(seconds[longest]) else [])
