"""`--wait-for-ctr`: the marker by which a collector says that a file is whole."""

import os
from collections.abc import Callable
from pathlib import Path

from zebralog.core.s3_settings import S3
from zebralog.io.compression import SUFFIXES
from zebralog.io.inputs import Input
from zebralog.io.s3 import is_s3

MARKER = ".ctr"


def marked(inputs: list[Input], s3: S3) -> list[Input]:
    if not any(is_s3(item.name) for item in inputs):
        return list(filter(is_marked, inputs))
    from zebralog.ingest.sources.objects import Neighbours

    neighbours = Neighbours(s3)
    return [item for item in inputs if is_marked(item, neighbours.has if is_s3(item.name) else os.path.exists)]


def is_marked(item: Input, exists: Callable[[str], bool] = os.path.exists) -> bool:
    """A collector writes NAME.csv, perhaps compressed, and then NAME.ctr."""
    file = Path(item.name)
    if item.is_pipe or file.suffix.lower() == MARKER:
        return item.is_pipe
    stems = {file.name, file.stem, Path(file.stem).stem if file.suffix in SUFFIXES else file.stem}
    folder = item.name.removesuffix(file.name)
    return any(exists(folder + stem + suffix) for stem in stems for suffix in (MARKER, MARKER.upper()))
