"""Asks `why` about an alert that fires."""

import json
from contextlib import suppress
from typing import Any

from zebralog.alerts.episodes import AlertEpisode
from zebralog.alerts.rules import AlertRule
from zebralog.alerts.windows import moment_at
from zebralog.analysis.measuring import Population
from zebralog.analysis.sentences import Wording
from zebralog.analysis.why import why
from zebralog.core.errors import ZebraError
from zebralog.query.asking import Selection
from zebralog.query.session import Session


def cause_of(session: Session, rule: AlertRule, episode: AlertEpisode) -> dict[str, Any] | None:
    """The best answer that moved the measure the way that the rule fears, as a record of `zebra why`.

    It is empty if there is none, and None if `why` cannot tell.
    """
    dataset, test = session.catalog.named(rule.dataset), rule.conditions[0]
    rows = Population(session, dataset, episode.view, rule.filters)
    if len(episode.members) == 1:
        rows = rows.narrowed(json.loads(next(iter(episode.members))))
    # All its windows, since in the last alone a fault seems to start later than the alert did.
    span = Selection(moment_at(episode.since - rule.over), moment_at(episode.last), rows.filters)
    with suppress(ZebraError):  # it has nothing earlier to go by, or the measure is not made of its slices' parts
        found = why(session, dataset, test.column, span)
        has_risen = (found.value or 0) > (found.expected or 0)
        if not test.operator.startswith("<" if has_risen else ">"):
            records = zip(found.answers, Wording(found, rule.language).records(), strict=True)
            return next((record for cause, record in records if not cause.is_hidden), {})
        return {}
    return None
