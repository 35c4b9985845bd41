"""User-facing errors. Each message states the cause and how to fix it."""


class HyperfillError(Exception):
    """Base class of errors whose message is shown to the user.

    `code` is a stable identifier of the cause. Clients branch on it, never on the message. Each class has a default,
    which the `code` argument refines. `path` is the JSON path of the request field at fault, written as in the
    message: `candidates[0].tail` or `hidden_size`. Messages put the names of other options in backticks.
    """

    code = "error"

    def __init__(self, message: str, *, code: str | None = None, path: str | None = None) -> None:
        super().__init__(message)
        self.path = path
        if code is not None:
            self.code = code


class InvalidInputError(HyperfillError):
    """A file or request is invalid."""

    code = "invalid_input"


class LimitError(InvalidInputError):
    """The input exceeds a documented limit."""

    code = "limit_exceeded"


class UntrainableError(InvalidInputError):
    """The requested model cannot be trained on this hypergraph."""

    code = "untrainable"


class UnanswerableError(InvalidInputError):
    """The model does not support this type of query."""

    code = "unsupported_query"
