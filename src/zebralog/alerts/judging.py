"""Brings the episodes of a condition or of silence up to the present."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from zebralog.alerts.arrivals import NEWS_SECONDS, Arrivals
from zebralog.alerts.episodes import Breach, Tracker
from zebralog.alerts.memory import AlertBookmark
from zebralog.alerts.rules import AlertRule
from zebralog.alerts.windows import Windows

LIVE_SECONDS = 86_400  # what has had no row for this long when a rule is new, is not missed
WINDOWS_BACK = 8  # how far the start of a failure is looked for
_MOST_WINDOWS = 500  # in one check
_GIVEN_UP_SECONDS = 7 * 86_400  # a value that has had no rows for this long is gone
_SOONEST, _LATEST = 2, 45  # seconds until the next check, while only the clock can change the answer


@dataclass
class Judging:
    """Each method returns the seconds after which time alone may change its answer, if it may."""

    rule: AlertRule
    windows: Windows
    arrivals: Arrivals
    bookmark: AlertBookmark
    tracker: Tracker
    is_catching_up: Callable[[], bool]

    def condition(self) -> float | None:
        rule, windows, arrivals, tracker, mark = self.rule, self.windows, self.arrivals, self.tracker, self.bookmark
        complete, needs_all_rows = arrivals.complete(rule.over, rule.late), windows.needs_all_rows
        if complete > arrivals.newest and (tracker.ongoing or needs_all_rows) and self.is_catching_up():
            complete = arrivals.newest
        last = complete if needs_all_rows else arrivals.newest
        news = arrivals.now - max(NEWS_SECONDS, arrivals.patience(rule.late)) - (rule.over if needs_all_rows else 0)
        basis = repr([rule.when, rule.over, windows.rows, last, min(last, complete)])
        if basis != mark.basis and self._has_window(last) and (tracker.ongoing or last >= news):
            self._see_windows(last, complete, news)
        if complete >= last + rule.over:  # the window has emptied
            tracker.see(complete, {}, complete)
        mark.judged, mark.basis = max(mark.judged or 0, min(last, complete)), basis
        mark.has_rows = arrivals.newest >= news
        self._give_up()
        waits = tracker.ongoing or (needs_all_rows and arrivals.now - arrivals.newest < LIVE_SECONDS)
        standstill = complete + arrivals.patience(rule.late) - arrivals.clock  # until the wait for rows is over
        return max(standstill, min(max(windows.step, _SOONEST), _LATEST)) if waits else None

    def _see_windows(self, last: float, complete: float, news: float) -> None:
        """Those since the last check. One that ends before `news` only dates a failure, or keeps one going."""
        windows, tracker, back = self.windows, self.tracker, WINDOWS_BACK * self.rule.over
        if self.bookmark.judged is None:  # a new rule tells only of the present
            if not any(failures for _, failures in windows.between(last, last)):
                return
            after, news = last - back, max(news, last)
        else:
            after = max(self.bookmark.judged, min(news, last) - back, last - _MOST_WINDOWS * windows.step)
        settled = max((each.last for each in tracker.episodes if each.is_over), default=-math.inf)
        failing = [key for episode in tracker.ongoing for key in episode.failing]
        is_first = after != self.bookmark.judged  # of the windows, after some that were never judged
        for end, failures in windows.between(min(after, last), last, failing):
            if end > settled and self._has_window(end):
                tracker.see(end, failures, complete, end >= news)
                for episode in tracker.ongoing if is_first else ():
                    episode.may_be_older = True
                is_first = False

    def silence(self) -> float | None:
        clock, now, judged = self.arrivals.clock, self.arrivals.now, self.bookmark.judged
        allowed = self.rule.over + (self.arrivals.period if self.rule.late is None else self.rule.late)
        seen = self.windows.last_rows(
            min(now - LIVE_SECONDS if judged is None else judged, clock) - allowed, self.arrivals.newest
        )
        before = {key: member.since for episode in self.tracker.ongoing for key, member in episode.failing.items()}
        silent = {key: last for key, last in seen.items() if last + allowed <= clock}
        # One that was silent stays so until it has a later row. In a hold, it has had that already.
        silent |= {key: last for key, last in before.items() if seen.get(key, last) <= last}
        if silent.keys() - before.keys() and self.is_catching_up():
            return _SOONEST
        self.tracker.see(now, {key: Breach(last, {}) for key, last in sorted(silent.items())}, now)
        self.bookmark.judged, self.bookmark.has_rows = clock, bool(seen or before)
        self._give_up()
        waits = [last + allowed - clock for key, last in seen.items() if key not in silent]
        if any(each.last < now for each in self.tracker.ongoing):
            waits.append(_LATEST)
        return max(min(waits), _SOONEST) if waits else None

    def _has_window(self, end: float) -> bool:
        """A window that reaches back before the first row only seems to have few."""
        return not self.windows.needs_all_rows or end - self.rule.over >= self.windows.first_row

    def _give_up(self) -> None:
        """Or a cell that was taken down would keep its alert firing for ever."""
        for episode in self.tracker.ongoing if self.windows.by and self.windows.fails_when_empty else ():
            for member in episode.failing.values():
                member.is_failing = any(member.numbers.values()) or member.last - member.since < _GIVEN_UP_SECONDS
            if not episode.failing:
                episode.is_over, episode.ended = True, self.arrivals.now
