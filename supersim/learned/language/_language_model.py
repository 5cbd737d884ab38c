"""A language model whose answers are kept."""

import hashlib
import json
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any, Self

from supersim import ModelError
from supersim.compiler import cache_folder
from supersim.core import whole_number
from supersim.learned.language._answers import AnswerCache, Outcome
from supersim.learned.language._endpoint import USUAL_VARIABLE, Endpoint
from supersim.learned.language._local import LocalModel
from supersim.learned.language._no_answer import NoAnswerError, NotTakenError

# Chosen: the failures in a row after which a model is left alone, and for how many timeouts.
_MOST_FAILURES, _PAUSE = 3, 10
# Chosen: the least seconds before each new try at a busy server, and the most that are waited.
_BACKOFF, _LONGEST_WAIT = (1, 2, 4), 120


class LanguageModel:
    """A language model to put questions to. Nothing is loaded or contacted before the first.

    A busy server is tried three more times, each after the wait that it asks for. After three
    failures in a row a model is left alone for ten times the timeout, and twice as long after each
    further one. Meanwhile questions fail at once, so a dead server costs little time.

    Args:
        name: A model on Hugging Face, which is downloaded, or a folder that holds one. That needs
            the extra `language`. With `url`, the name that the server knows it by.
        url: An OpenAI-compatible server, such as "http://localhost:8080/v1". A redirect is
            not followed.
        key_variable: The environment variable that holds the server's key, if it needs one.
        cache: The file that keeps the answers, so that a question always gets the same one. True
            is `answers.sqlite` in SuperSim's cache folder, and False keeps nothing.
        timeout: Seconds to wait for one answer.

    Attributes:
        name: As it was given.
    """

    def __init__(
        self,
        name: str | Path,
        *,
        url: str | None = None,
        key_variable: str = USUAL_VARIABLE,
        cache: str | Path | bool = True,
        timeout: float = 60,
    ) -> None:
        if not (isinstance(name, str | Path) and str(name).strip()) or "://" in str(name):
            raise ModelError(
                "A language model needs a name, such as 'HuggingFaceTB/SmolLM2-135M-Instruct'. "
                "A server's address goes in url=."
            )
        if isinstance(timeout, bool) or not (
            isinstance(timeout, int | float) and 0 < timeout <= 86_400
        ):
            raise ModelError(f"timeout is in seconds, above 0 and up to a day, not {timeout!r}.")
        if not isinstance(cache, str | Path | bool):
            raise ModelError(f"cache is a file's path, True or False, but got {cache!r:.60}.")
        if cache is True:
            cache = cache_folder() / "answers.sqlite"
        self.name, self._timeout = str(name), timeout
        self._source = (
            LocalModel(self.name) if url is None else Endpoint(self.name, url, key_variable)
        )
        self._cache = AnswerCache(Path(cache).expanduser().absolute()) if cache else None
        self._options = {
            "url": url,
            "key_variable": key_variable,
            "cache": self._cache.path if self._cache else False,
            "timeout": timeout,
        }
        # Threads that have the same question take turns, so that it is sent only once.
        self._locks = [threading.Lock() for _ in range(64)]
        self._failures, self._paused_until, self._busy_until = 0, 0.0, 0.0
        self._last_failure = NoAnswerError("unreachable", "")

    def ask(
        self, prompt: str, *, system: str | None = None, max_tokens: int = 256, retry: bool = True
    ) -> str:
        """The model's most likely answer, or the one that the cache holds.

        Args:
            system: Standing instructions.
            max_tokens: The length at which the answer is cut off.
            retry: Whether to ask again if the cache holds a failure. If not, it is raised again.
                It holds none for a question that was not sent or was turned away.

        Raises:
            NoAnswerError: For a timeout, a rate limit, a dead server, a refusal or a malformed
                reply.
            ModelError: If the model cannot be loaded, or the key or the cache cannot be read.
        """
        if not (isinstance(prompt, str) and prompt.strip() and isinstance(system, str | None)):
            raise ModelError("The prompt, and the system prompt if there is one, must be text.")
        max_tokens = whole_number(max_tokens, "max_tokens", 1)
        roles = {"system": system, "user": prompt}
        messages = [{"role": r, "content": _encodable(text)} for r, text in roles.items() if text]
        question = json.dumps([self.name, self._source.identity, messages, max_tokens])
        digest = hashlib.sha256(question.encode()).hexdigest()
        with self._locks[int(digest, 16) % len(self._locks)]:
            outcome = self._cache.find(digest) if self._cache else None
            if outcome is None or (outcome[0] and retry):
                outcome = self._query(messages, max_tokens)
                if self._cache:
                    asked = self._source.without_secrets(messages[-1]["content"])
                    outcome = self._cache.keep(digest, self.name, asked, outcome)
        failure, text = outcome
        if failure:
            raise NoAnswerError(failure, text)
        return text

    def _query(self, messages: list[dict[str, str]], max_tokens: int) -> Outcome:
        """The outcome, if it may be cached. Any other failure is raised."""
        if time.monotonic() < self._paused_until:
            raise NotTakenError(*self._last_failure.args)
        try:
            text = self._answer(messages, max_tokens).strip()
        except NoAnswerError as error:
            # The other causes come quickly, and may be due to this question alone.
            if error.cause in ("timeout", "rate_limit", "unreachable"):
                self._failures, self._last_failure = self._failures + 1, error
                if self._failures >= _MOST_FAILURES:
                    doublings = min(self._failures - _MOST_FAILURES, 10)
                    self._pause(_PAUSE * self._timeout * 2**doublings)
            if isinstance(error, NotTakenError):
                raise
            return error.cause, str(error)
        self._failures = 0
        if not text:
            return "malformed", f"{self.name} gave an empty answer."
        return None, self._source.without_secrets(_encodable(text))

    def _answer(self, messages: list[dict[str, str]], max_tokens: int) -> str:
        """A wait that the server asks for holds for every question, on any thread."""
        backoff = list(_BACKOFF)
        while True:
            while (wait := self._busy_until - time.monotonic()) > 0:
                time.sleep(wait)
            try:
                return self._source.answer(messages, max_tokens, self._timeout)
            except NotTakenError as error:
                if (asked := error.retry_after) is None:
                    raise
                if asked > _LONGEST_WAIT:
                    self._last_failure = error
                    self._pause(asked)
                    raise
                until = time.monotonic() + max(asked, backoff[0] if backoff else 0)
                self._busy_until = max(self._busy_until, until)
                if not backoff:
                    raise
                del backoff[0]

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def __repr__(self) -> str:
        place = f" at {self._source.host}" if self._source.host else ""
        return f"<LanguageModel {self.name!r}{place}>"

    def __deepcopy__(self, _: Any) -> Self:
        return self  # copies of a model share one set of weights

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.name, **self._options), ()  # type: ignore[arg-type]


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no file or terminal takes."""
    return text.encode(errors="replace").decode()
