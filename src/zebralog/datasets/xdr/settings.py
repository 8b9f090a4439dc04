"""`[xdr]` in zebra.toml."""

from typing import Annotated, Literal

from pydantic import Field

from zebralog.core.sections import Section, Share

Position = Annotated[int, Field(ge=0, le=999)]


class XdrFeed(Section):
    shift: int = Field(default=0, ge=-15, le=900, description="Added to the position of every column.")
    columns: dict[str, Position] = Field(default={}, description="Positions, from 0, of columns that lie elsewhere.")
    hex: list[Literal["tac", "cell_id"]] = Field(default=[], description="The columns that are written in hexadecimal.")
    time_unit: Literal["s", "ms", "us"] = Field(default="ms", description="The unit of the start and end times.")
    delay_unit: Literal["ms", "us"] = Field(default="ms", description="The unit of the TCP and HTTP delays.")
    width: Position | None = Field(default=None, description="Columns in a line. Found from each file if left out.")


class XdrSettings(Section):
    min_success_rate: Share = Field(default=0.8, description="A cell below this success rate is poor.")
    max_response_ms: float = Field(default=1000, ge=0, description="A cell above this mean response delay is poor.")
    min_attempts: int | None = Field(
        default=None,
        ge=0,
        description="A cell with fewer attempts is not judged. Unless set, 1,000 for a day or more, and fewer in "
        "proportion for a shorter span, down to 30.",
    )
    completed_result: int | None = Field(
        default=None,
        ge=0,
        description="The `result` of a completed record. Unless set, each file shows whether it is 0 or 1.",
    )
    gnodeb_bits: int = Field(default=24, ge=22, le=32, description="How many of a 5G cell id's bits are the gNodeB's.")
    feeds: dict[str, XdrFeed] = Field(default={}, description="Layouts that differ from the specification, by name.")


SECTION = XdrSettings
