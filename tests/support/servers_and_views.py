"""Servers behind a load balancer, and what people make of their logs. Only the test knows which line is whose."""

import gzip
import time
from dataclasses import dataclass

from support.logs import facts, web_line

START = 1_741_737_600


def line(second, ip="192.0.2.1", url="/", status=200, agent="Shop/2.1"):
    return (
        web_line(url, time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(START + second)), ip, status, agent=agent)
        + "\n"
    )


def log(first, stop):
    """A request a second, whose URL is its number."""
    return [line(n, f"198.51.100.{n % 250 + 1}", f"/{n}") for n in range(first, stop)]


def probes(first, stop, every=5, balancers=2):
    seconds = (second for second in range(first, stop) if second % every == 0)
    return [line(second, f"10.0.0.{n}", "/health", agent="Checker") for second in seconds for n in range(balancers)]


def in_time_order(*logs):
    return sorted((text for lines in logs for text in lines), key=lambda text: text.split("[")[1][:20])


def stored_lines(store):
    found = facts(store, "time", "ip", "url", "status", "user_agent")
    return sorted(line(int(moment.timestamp()) - START, *rest) for moment, *rest in found)


@dataclass
class View:
    name: str  # "-" for a pipe
    lines: list

    @property
    def content(self):
        content = "".join(self.lines).encode()
        return gzip.compress(content) if self.name.endswith(".gz") else content


class Servers:
    def __init__(self, pick):
        self.pick, self.seconds = pick, pick.choice([150, 400])
        shared = probes(0, self.seconds, pick.choice([1, 5, 10]), pick.randint(1, 3))
        own = [self._visits(number) for number in range(pick.randint(2, 4))]
        busy = [lines for lines in own if len(lines) > 30]
        for lines in busy:  # a client that sends a request twice in a second, to this server or another
            for text in pick.sample(lines, 2):
                pick.choice(busy).append(text)
        self.logs = [in_time_order(shared, lines) for lines in own]

    def _visits(self, server):
        pick = self.pick
        count = pick.choice([1, 3, self.seconds // 3, self.seconds * 2])
        return [
            line(
                pick.randrange(self.seconds),
                f"203.0.113.{pick.randrange(9)}",
                f"/{server}/{n}",
                pick.choice([200, 200, 404]),
            )
            for n in range(count)
        ]

    def requests(self):
        return sorted(text for lines in self.logs for text in lines)

    def own_files(self, server):
        """Its log as it grows and is rotated, in the order in which a load could meet it."""
        lines, pick, live = self.logs[server], self.pick, f"web{server}/access.log"
        cuts = [0, *sorted(pick.sample(range(1, len(lines)), pick.randrange(3))), len(lines)]
        for number, (start, stop) in enumerate(zip(cuts, cuts[1:], strict=False)):  # noqa: RUF007
            for end in sorted(pick.choices(range(start + 1, stop + 1), k=pick.randrange(3))):
                yield View(live, lines[start:end])
            yield View(live if stop == len(lines) else f"{live}.{number}{pick.choice(['', '.gz'])}", lines[start:stop])

    def derived(self, number):
        pick = self.pick
        own = pick.choice(self.logs)
        lines = pick.choice([own, own, in_time_order(*self.logs), [text for each in self.logs for text in each]])
        start = pick.randrange(len(lines))
        kinds = {
            "copy": lines,
            "part": lines[start : start + pick.choice([1, 2, 5, 20, 200])],
            "tail": lines[start:],
            "grep": [text for text in lines if pick.choice([" 404 ", "203.0.113.1 "]) in text],
            "sorted": sorted(lines),
            "edited": [text for text in lines if text != lines[start]],
        }
        kind = pick.choice(list(kinds))
        return View(pick.choice(["-", f"tmp/{kind}{number}.log"]), kinds[kind])

    def history(self):
        """Each server's own files in their order, with copies, parts and merges at any time."""
        queues = [list(self.own_files(server)) for server in range(len(self.logs))]
        queues += [[self.derived(number)] for number in range(4)]
        while queues := [queue for queue in queues if queue]:
            yield self.pick.choice(queues).pop(0)
