"""A digest that is asked for now. It takes no scheduled one's place."""

from collections.abc import Mapping
from datetime import UTC, datetime
from uuid import uuid4
from zoneinfo import ZoneInfo

from zebralog.alerts.digest.making import Digest, destination_of
from zebralog.alerts.digest.schedule import DigestEntry
from zebralog.alerts.outbox import Outbox
from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.settings import Settings
from zebralog.query.times import Moment, moment
from zebralog.store.folder import Folder


def digest_now(
    folder: Folder,
    settings: Settings,
    name: str | None,
    changes: Mapping[str, object],
    day: Moment | None,
    to: str,
    send: bool,
) -> Digest:
    """Of the period that holds `day`, or else of the last whole one. With no name, the keys have their defaults."""
    entry = DigestEntry.named(name, settings.digests) if name else DigestEntry()
    entry, zone = entry.changed({key: value for key, value in changes.items() if value}), ZoneInfo(settings.timezone)
    if send and not entry.notify:
        raise UsageError("there is nobody to send it to", "name a digest that has `notify` in zebra.toml")
    if day:
        period = entry.holding(moment(day, zone.key).astimezone(zone).date())
    else:
        period = entry.last_whole(datetime.now(UTC), zone)
    destination = destination_of(folder, to, period) if to else None
    digest = Digest(folder, settings, entry, period)
    if destination:
        digest.write(destination)
    if send:
        outbox, section = Outbox(folder), f"digests.{name}"
        outbox.put(key := f"{section} {uuid4().hex}", section, digest.message())
        left = [each for each in outbox.deliver() if each.section == section]
        faults = {each.receiver: each.fault for each in left if each.fault}
        if lacking := [f"{each.receiver} ({faults.get(each.receiver, 'busy')})" for each in left if each.key == key]:
            remedy = "it is kept: `zebra alerts check`, a server or a follower tries again"
            raise ZebraError(f"the digest did not reach {', '.join(lacking)}", remedy)
    return digest
