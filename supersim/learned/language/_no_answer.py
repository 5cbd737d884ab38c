"""The ways in which a question can go unanswered."""

from typing import Literal

Cause = Literal["timeout", "rate_limit", "unreachable", "refusal", "malformed"]


class NoAnswerError(RuntimeError):
    """A language model gave no answer. The message never holds a key or a server's own words.

    Attributes:
        cause: "timeout"; "rate_limit"; "unreachable", for no connection or a server's own error;
            "refusal", for a rejected key or request, a redirect or a content filter; or
            "malformed", for a reply that is empty, too large or no chat completion.
    """

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(cause, message)
        self.cause = cause

    def __str__(self) -> str:
        return str(self.args[1])


class NotTakenError(NoAnswerError):
    """The question was not sent, or was turned away. Such a failure is never cached."""

    #: Seconds after which the server invites another try, if it does.
    retry_after: float | None = None
