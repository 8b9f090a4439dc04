"""Keeps an episode for each incident."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import product

from zebralog.alerts.arrivals import FILE_PATIENCE_SECONDS
from zebralog.alerts.episodes import AlertEpisode, Member, key_of, texts_of
from zebralog.alerts.rules import AlertRule
from zebralog.alerts.windows import moment_at
from zebralog.analysis.incidents.finding import find_incidents
from zebralog.analysis.incidents.incident import Incident
from zebralog.analysis.statistics import view_of
from zebralog.core.sections import listed
from zebralog.query.asking import Selection
from zebralog.query.session import Session


def judge_incidents(
    session: Session, rule: AlertRule, known: list[AlertEpisode], now: float, watched_since: float
) -> Iterator[tuple[AlertEpisode, Incident | None]]:
    """The episodes that go on or have just ended, with their incidents. `known` has the recent ones.

    One that was over before the rule was first checked is no news.
    """
    since = min([now - FILE_PATIENCE_SECONDS, *(each.last for each in known if not each.is_over)])
    found = find_incidents(session, Selection(moment_at(since) - timedelta(seconds=1)), (), rule.dataset).incidents
    ids = {incident.id for incident in found}
    for incident in found:
        episode = next((each for each in known if each.incident == incident.id), None)
        episode = episode or next(
            (each for each in known if each.incident not in ids and _is_same(each, incident)), None
        )
        is_news = incident.span[1].timestamp() >= now - FILE_PATIENCE_SECONDS
        if episode and not episode.is_over:
            yield _updated(episode, incident), incident
        elif not episode and is_news and (incident.is_ongoing or incident.span[1].timestamp() > watched_since):
            yield episode_of(rule, incident), incident
    for episode in known:
        if not episode.is_over and episode.incident not in ids:
            episode.is_over = True
            yield episode, None


def episode_of(rule: AlertRule, incident: Incident) -> AlertEpisode:
    view = view_of(incident.explanation.dataset, incident.explanation.measure)
    return _updated(AlertEpisode(rule.name, incident.dataset, view, 0, 0, 0, 0, is_news=True), incident)


def _updated(episode: AlertEpisode, incident: Incident) -> AlertEpisode:
    cause, (since, last) = incident.cause, (end.timestamp() for end in incident.span)
    slices = product(*map(listed, cause.where.values()))
    numbers = {incident.explanation.measure: cause.value}
    episode.members = {
        key_of(texts_of(dict(zip(cause.where, each, strict=True)))): Member(since, last, numbers) for each in slices
    }
    episode.since, episode.last, episode.incident, episode.is_over = since, last, incident.id, not incident.is_ongoing
    return episode


def _is_same(episode: AlertEpisode, incident: Incident) -> bool:
    """A late file can move the first alarm, and with it the id."""
    since, last = (end.timestamp() for end in incident.span)
    measures = {name for member in episode.members.values() for name in member.numbers}
    is_alike = episode.dataset == incident.dataset and not measures.isdisjoint(incident.measures)
    return is_alike and since < episode.last and episode.since < last
