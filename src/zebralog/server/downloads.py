"""CSV files, sent as they are worked out."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable
from functools import partial

from fastapi.concurrency import iterate_in_threadpool, run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from zebralog.core.declaration import Dataset
from zebralog.outputs.export.batches import Batches, in_batches
from zebralog.outputs.export.rows import Rows
from zebralog.outputs.export.text import csv_text
from zebralog.query.answer import Answer
from zebralog.query.asking import Selection
from zebralog.query.session import Session

AT_ONCE = 2  # each holds a batch in memory; further ones wait


class Download(StreamingResponse):
    def __init__(self, start: Callable[[], Batches], name: str) -> None:
        headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        super().__init__([], media_type="text/csv; charset=utf-8", headers=headers)
        self._start = start

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        turns: asyncio.Semaphore = scope["app"].state.downloads
        async with turns:
            # Started before the status is sent, so that a failed query is an error and not a short file.
            self.body_iterator = _text(await run_in_threadpool(self._start))
            await super().__call__(scope, receive, send)


async def _text(batches: Batches) -> AsyncIterator[bytes]:
    yield codecs.BOM_UTF8
    async for text in iterate_in_threadpool(csv_text(batches)):
        yield text


def answer_as_csv(answer: Answer, name: str) -> Download:
    return Download(partial(in_batches, answer), name)


def rows_as_csv(session: Session, dataset: Dataset, view: str, selection: Selection) -> Download:
    independent = not session.settings.relates_rows(dataset, view)
    return Download(Rows(session, view, selection, independent=independent).batches, view)
