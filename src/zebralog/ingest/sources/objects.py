"""The inputs that an s3:// URL stands for: an object, those under a prefix, or those that a glob matches."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from zebralog.core.errors import ZebraError
from zebralog.core.s3_settings import S3
from zebralog.io.inputs import Input, unreadable
from zebralog.io.s3 import split
from zebralog.io.s3.account import service_of
from zebralog.io.s3.bucket import Bucket, Object
from zebralog.store.placement import OWNER_FILE


class ObjectSet:
    """What a URL stands for."""

    def __init__(self, url: str, settings: S3) -> None:
        name, self._key = split(url)
        self.bucket, self._pattern = Bucket(service_of(settings), name), self._key.split("/") if self._key else []
        self.url = self.bucket.url(self._key)
        self.folder = "/".join(takewhile(lambda part: not re.search(r"[*?[]", part), self._pattern))
        self._may_be_object = self._key and not url.endswith("/")
        self._own = tuple(f"{settings.tables}/{part}" for part in ("tables/", "staging/", OWNER_FILE))

    def named(self) -> Object | None:
        """A refusal of HEAD has no cause, and may only mean that this is a prefix. The listing will tell."""
        try:
            return self.bucket.find(self._key) if self._may_be_object else None
        except OSError as error:
            if "403" not in str(error):
                raise
        return None

    def matches(self, listed: Object) -> bool:
        return _matches(self._pattern, listed.key.split("/"))

    def has(self, listed: Object) -> bool:
        """The store's own tables are passed over."""
        return self.matches(listed) and not listed.url.startswith(self._own)


def find_objects(url: str, settings: S3, problems: list[ZebraError]) -> list[Input]:
    objects = ObjectSet(url, settings)
    try:
        if (named := objects.named()) and named.size:
            return [as_input(named, named=True)]
        listed = objects.bucket.objects(objects.folder)
    except OSError as error:
        problems.append(unreadable(objects.url, error))
        return []
    found = [as_input(each, named=False) for each in listed if objects.has(each)]
    if not found and any(map(objects.matches, listed)):
        cause = "has only the store's own tables, which are passed over"
        problems.append(ZebraError(cause, "give the prefix of the logs", objects.url))
    elif not found and not named:
        problems.append(ZebraError("no such object or prefix", "check the URL", objects.url))
    return found


def as_input(source: Object, *, named: bool) -> Input:
    return Input(source.url, source.open, source.size, source.etag and f"{source.etag}:{source.size}", named)


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """As on a disk: a folder that matches brings its files, and hidden names must be asked for."""
    if not pattern or not parts:
        return not any(part.startswith(".") for part in parts) and all(each == "**" for each in pattern)
    is_hidden = parts[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(pattern[1:], parts) or (not is_hidden and _matches(pattern, parts[1:]))
    is_alike = parts[0] == pattern[0] or (not is_hidden and fnmatchcase(parts[0], pattern[0]))
    return is_alike and _matches(pattern[1:], parts[1:])


class Neighbours:
    """Tells whether objects exist, with one listing of each folder."""

    def __init__(self, settings: S3) -> None:
        self._service = service_of(settings)
        self._names: dict[str, set[str]] = {}

    def has(self, url: str) -> bool:
        folder, _, name = url.rpartition("/")
        if folder not in self._names:
            bucket, key = split(folder)
            self._names[folder] = set(Bucket(self._service, bucket).entries(key)[1])
        return name in self._names[folder]
