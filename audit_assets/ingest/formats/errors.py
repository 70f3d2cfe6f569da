"""Defines the errors that refuse a whole file."""


class UnreadableError(Exception):
    """The file as a whole cannot be read exactly, so setting rows aside would not help."""

    def __init__(
        self,
        problem: str,
        *,
        line: int | None = None,
        place: str | None = None,
        setting: str | None = None,
        remedy: str = "Fix the file",
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.line = line
        self.place = place
        """Where, if a line does not say enough."""
        self.setting = setting
        """What to set under the source's `format` instead."""
        self.remedy = remedy
        self.suggestion = ""
        """A last sentence, which may end in YAML to paste."""


class LimitError(UnreadableError):
    """The file is past one of the limits in the source's `format`."""

    def __init__(self, what: str, limit: str, value: int, line: int | None = None) -> None:
        super().__init__(f"{what} is past the limit of {value:,}", line=line, setting=limit)
