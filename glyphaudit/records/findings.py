"""What a check has to say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    local: str = ""  # more, about the verifier's own disk: for the terminal, never for a page

    def __str__(self) -> str:
        return f"{self.message} {self.local}".strip()

    def to_json(self) -> dict[str, str]:
        return {"code": self.code, "message": str(self)}


class Invalid(Exception):
    """Stored bytes that are not what they should be. Whoever knows the file's name makes it a finding."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.code = code

    def about(self, file: str) -> Finding:
        return Finding(self.code, f"{file}: {self}")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
