"""The errors that the client raises."""

from typing import Any


class HyperfillError(Exception):
    """Base class of all errors with a user-facing message. Branch on the class or on `code`, never on the message."""

    code = "error"

    def __init__(self, *arguments: object, code: str | None = None) -> None:
        super().__init__(*arguments)
        self.code = code or self.code

    @property
    def detail(self) -> str:
        """The cause of the error, its location, and how to fix it."""
        return str(self.args[0])


class UnreachableError(HyperfillError):
    """No hyperfill service responds at the URL, or its response timed out."""

    code = "unreachable"


class OptionError(HyperfillError):
    """An option names an unknown method, target or medium, or requires another option that is missing."""

    code = "invalid_option"


class JobError(HyperfillError):
    """Training or a fill failed, or was cancelled."""

    code = "job_failed"


class RefusedError(HyperfillError):
    """The service rejected a request and stored nothing. `problem` is the full error response."""

    def __init__(self, detail: str, problem: dict[str, Any], retry_after: float | None = None) -> None:
        super().__init__(detail, problem, retry_after, code=problem.get("code"))
        self.problem = problem
        self.status: int = problem["status"]
        self.retry_after = retry_after
        self.filename: str | None = None

    def __str__(self) -> str:
        return f"{self.filename}: {self.detail}" if self.filename else self.detail


class AmbiguousFileError(RefusedError):
    """A file that can be read in several ways."""

    @property
    def choices(self) -> dict[str, list[str]]:
        """The options that resolve the ambiguity, each with its likely values."""
        return dict(self.problem.get("choices") or {})

    @property
    def readings(self) -> list[dict[str, Any]]:
        """The plausible interpretations, most likely first. Each has a `label`, its `options` and a `preview`."""
        return list(self.problem.get("readings") or ())

    def __str__(self) -> str:
        lines = [super().__str__()]
        for reading in self.readings:
            options = ", ".join(f"{name}={value!r}" for name, value in reading["options"].items())
            lines.append(f"  {reading['label']}: {options}")
        return "\n".join(lines)


class UnsafeAdditionError(RefusedError):
    """Selected suggestions fail the safety checks, for example by creating an energy-generating cycle."""

    @property
    def verdict(self) -> dict[str, Any]:
        """The check result. Its `refused` field lists the failing suggestions, each with its reason and cycle."""
        return dict(self.problem["verdict"])
