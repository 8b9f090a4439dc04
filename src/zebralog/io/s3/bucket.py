"""A bucket's objects. Every fault is an OSError, and everything here can be sent to another machine."""

import errno
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import chain
from typing import IO, Any

from obstore.exceptions import BaseError, PreconditionError
from obstore.store import S3Store

from zebralog.io.s3 import OutageError, Service, ServiceError
from zebralog.io.s3.account import credentials, environment

RETRIES, RETRY_SECONDS, CONNECT_SECONDS, REQUEST_SECONDS = 5, 30, 5, 120
_LEAST_READ, _MOST_READ_AHEAD = 64 << 10, 8 << 20


@dataclass(frozen=True)
class Bucket:
    service: Service
    name: str

    @property
    def endpoint(self) -> str:
        """As the client libraries want it: in the virtual-hosted style, with the bucket."""
        endpoint = self.service.endpoint
        if not endpoint:
            domain = "amazonaws.com.cn" if self.service.region.startswith("cn-") else "amazonaws.com"
            endpoint = f"https://s3.{self.service.region}.{domain}"
        return endpoint.replace("://", f"://{self.name}.") if self.service.virtual_hosted else endpoint

    def url(self, key: str) -> str:
        return f"s3://{self.name}/{key}".rstrip("/")

    def objects(self, folder: str) -> list["Object"]:
        """At any depth, in the order of their keys."""
        with self._client() as client:
            found = [self._object(each) for page in client.list(folder or None, chunk_size=1000) for each in page]
        folders = {each.key.rpartition("/")[0] for each in found} | {folder}
        # Consoles make an empty object to stand for a folder.
        return sorted((each for each in found if each.size or each.key not in folders), key=lambda each: each.key)

    def between(self, folder: str, after: str | None, last: str | None) -> Iterator["Object"]:
        """Those whose keys come after one, up to and with another. Requests are made as they are needed."""
        with self._client() as client:
            for listed in chain.from_iterable(client.list(folder or None, offset=after, chunk_size=100)):
                key = listed["path"]
                # Amazon sorts whole keys, and servers that have real folders sort them part by part.
                if last and key > last and key.split("/") > last.split("/"):
                    return
                yield self._object(listed)
                if key == last:
                    return

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of the folders and of the objects right inside it."""
        with self._client() as client:
            found = client.list_with_delimiter(folder or None)
        keys = [each["path"] for each in found["objects"] if each["path"] != folder]
        return [key.rpartition("/")[2] for key in found["common_prefixes"]], [key.rpartition("/")[2] for key in keys]

    def find(self, key: str) -> "Object | None":
        try:
            with self._client() as client:
                return self._object(client.head(key))
        except FileNotFoundError:
            return None

    def read(self, key: str) -> bytes:
        with self._client() as client:
            return bytes(client.get(key).bytes())

    def read_range(self, key: str, start: int, stop: int, etag: str | None = None) -> bytes:
        options: Any = {"range": (start, stop)} | ({"if_match": etag} if etag else {})
        with self._client() as client:
            return bytes(client.get(key, options=options).bytes())

    def write(self, key: str, data: bytes, *, only_new: bool = False) -> None:
        with self._client() as client:
            client.put(key, data, mode="create" if only_new else "overwrite", use_multipart=False)

    def copy(self, key: str, target: str) -> None:
        with self._client() as client:
            client.copy(key, target)

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with self._client() as client:
                client.delete(keys)

    def fault(self, error: Exception) -> OSError:
        """Only the code and message of a server's answer are shown: the rest can repeat the request's token."""
        text = str(error).partition("Debug source:")[0]
        code, message = (re.search(f"<{tag}>(.*?)</{tag}>", text) for tag in ("Code", "Message"))
        status = re.search(r"status code: (\d+[\w ]*)", text)
        if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in text:
            return FileNotFoundError(errno.ENOENT, "no such object")
        if isinstance(error, PreconditionError):
            return OSError(errno.ESTALE, "the object was replaced after it was listed")
        if code and code[1] in ("AccessDenied", "InvalidObjectState"):  # these can be about one object
            return PermissionError(errno.EACCES, f"S3 answered {code[1]}: {message[1] if message else self.name}")
        if answer := code or status:
            cause = f"{self.endpoint} answered {answer[1]}{f' ({message[1]})' if message else ''}"
            is_unsupported = answer[1].replace(" ", "").endswith("NotImplemented") and self.service.conditional_puts
            hint = "; if it has no conditional puts, set conditional_puts = false under [s3]"
            is_passing = status and re.match(r"50[0234]|429", status[1])
            return (OutageError if is_passing else ServiceError)(cause + hint if is_unsupported else cause)
        if "HTTP error" in text:
            return OutageError(f"{self.endpoint} cannot be reached, or broke off")
        return ServiceError(" ".join(text.split()))

    def _object(self, listed: Any) -> "Object":
        return Object(self, listed["path"], listed["size"], listed["e_tag"], listed["last_modified"].timestamp())

    @contextmanager
    def _client(self) -> Iterator[S3Store]:
        try:
            yield _connect(self, environment())
        except (BaseError, FileNotFoundError, ValueError) as error:
            raise self.fault(error) from None


@lru_cache(maxsize=16)
def _connect(bucket: Bucket, environment: object) -> S3Store:
    credentials()  # so that their absence is named, and not wrapped by the client
    overriding: Any = {"aws_endpoint_url_s3": bucket.endpoint}  # or the environment's would win
    return S3Store(
        bucket.name,
        config=overriding,
        endpoint=bucket.endpoint,
        region=bucket.service.region,
        virtual_hosted_style_request=bucket.service.virtual_hosted,
        credential_provider=credentials,
        client_options={
            "allow_http": bucket.endpoint.startswith("http:"),
            "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
            "timeout": timedelta(seconds=REQUEST_SECONDS),
        },
        retry_config={"max_retries": RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)},
    )


@dataclass(frozen=True)
class Object:
    bucket: Bucket
    key: str
    size: int
    etag: str | None
    written: float = 0  # in seconds since the epoch

    @property
    def url(self) -> str:
        return self.bucket.url(self.key)

    def open(self) -> IO[bytes]:
        """Seekable. A read fails if the object is no longer the one that was listed."""
        return io.BufferedReader(_Ranges(self))


class _Ranges(io.RawIOBase):
    """Requests grow while the reading is in order, since each costs a round trip."""

    def __init__(self, source: Object) -> None:
        self._source, self._at = source, 0
        self._held, self._held_from = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._source.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        source, into = self._source, self._at - self._held_from
        if self._at >= source.size:
            return 0
        if not 0 <= into < len(self._held):
            ahead = min(2 * into, _MOST_READ_AHEAD) if into == len(self._held) else 0
            stop = min(self._at + max(len(buffer), ahead, _LEAST_READ), source.size)
            self._held = memoryview(source.bucket.read_range(source.key, self._at, stop, source.etag))
            self._held_from, into = self._at, 0
        piece = self._held[into : into + len(buffer)]
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)
