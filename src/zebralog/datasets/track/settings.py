"""`[track]` in zebra.toml."""

from pydantic import Field

from zebralog.core.sections import Section


class TrackSettings(Section):
    page_id_parameter: str = Field(
        default="topicId", min_length=1, description="The URL parameter that is the page id."
    )
    count_ids_once: bool = Field(default=False, description="Of records with the same id, count only the first.")
    funnel: list[str] = Field(default=[], description="The funnel's paths, in order. `*` stands for any text.")


SECTION = TrackSettings
