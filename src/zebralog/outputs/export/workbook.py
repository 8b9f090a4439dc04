"""Batches as an xlsx workbook of one sheet. Nothing in it is a formula or a link."""

import shutil
import tempfile
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any

from xlsxwriter import Workbook  # type: ignore[import-untyped]
from xlsxwriter.exceptions import FileCreateError  # type: ignore[import-untyped]

from zebralog.core.errors import ZebraError
from zebralog.outputs.export.batches import Batches
from zebralog.outputs.export.text import with_json_for_nested, with_plain_numbers

SHEET_ROWS = 1_048_575  # below the header
CELL_CHARACTERS = 32_767
_EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits
_REMEDY = "export to .csv or .parquet, or choose less with --since, --where, --limit or --columns"


def write_workbook(batches: Batches, out: IO[bytes]) -> None:
    if batches.rows > SHEET_ROWS:
        raise ZebraError(f"there are {batches.rows:,} rows, and a sheet holds {SHEET_ROWS:,}", _REMEDY)
    with tempfile.TemporaryDirectory(prefix="zebra-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, "export.xlsx")
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "use_zip64": True})
        sheet = _Sheet(book, batches.schema.names())
        try:
            for frame in batches.frames:
                for row in with_json_for_nested(with_plain_numbers(frame)).iter_rows():
                    sheet.add(row)
            book.close()
        except FileCreateError as error:
            raise OSError(str(error)) from error
        finally:
            sheet.release()
        with file.open("rb") as finished:
            shutil.copyfileobj(finished, out)


class _Sheet:
    def __init__(self, book: Workbook, names: Sequence[str]) -> None:
        self._sheet, self._names, self._row = book.add_worksheet(), names, 0
        self._time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._date = book.add_format({"num_format": "yyyy-mm-dd"})
        self._sheet.set_column(0, len(names) - 1, 19)  # a narrower column shows a time as ####
        self._sheet.freeze_panes(1, 0)
        self.add(names)

    def add(self, values: Sequence[Any]) -> None:
        sheet, row = self._sheet, self._row
        for column, value in enumerate(values):
            match value:
                case None:
                    pass
                case str():
                    self._add_text(column, value)
                case bool():
                    sheet.write_boolean(row, column, value)
                case int() if abs(value) >= _EXACT_BELOW:
                    self._add_text(column, str(value))
                case date():
                    sheet.write_datetime(row, column, value, self._time if isinstance(value, datetime) else self._date)
                case _:
                    sheet.write_number(row, column, value)
        self._row += 1

    def release(self) -> None:
        """An abandoned workbook leaves its file of rows open."""
        self._sheet.row_data_fh.close()

    def _add_text(self, column: int, text: str) -> None:
        # Excel counts an emoji as two.
        if len(text) > CELL_CHARACTERS // 2 and (length := len(text.encode("utf-16-le")) // 2) > CELL_CHARACTERS:
            cause = f"{self._names[column]} has {length:,} characters in row {self._row:,}"
            raise ZebraError(f"{cause}, and a cell holds {CELL_CHARACTERS:,}", _REMEDY)
        if text.startswith("<r>") and text.endswith("</r>"):  # older XlsxWriters take it for ready-made XML
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, column, text)
