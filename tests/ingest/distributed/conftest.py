import pytest
from support.stores import new_store

from zebralog.ingest import pipeline
from zebralog.ingest.distributed import files


@pytest.fixture(autouse=True)
def _small_spans(monkeypatch):
    monkeypatch.setattr(files, "SPAN_BYTES", 20_000)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 20_000)


@pytest.fixture
def local(tmp_path):
    return new_store(tmp_path / "local")
