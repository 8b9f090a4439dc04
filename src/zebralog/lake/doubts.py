"""What a lake tells its user of the guesses that it made."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Doubt:
    """A guess about a table that its content does not settle."""

    file: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}; {self.remedy}"
