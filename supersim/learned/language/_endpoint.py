"""Chat completions from a server that speaks OpenAI's protocol."""

from __future__ import annotations

import email.utils
import http.client
import json
import os
import re
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from supersim import ModelError
from supersim.learned.language._no_answer import Cause, NoAnswerError, NotTakenError

#: Not OPENAI_API_KEY, which would then go to whatever url was tried.
USUAL_VARIABLE = "SUPERSIM_API_KEY"
_MOST_BYTES = 1 << 20
# Servers that check no key are given placeholders such as "x", which are no secret to strike out.
_SHORTEST_SECRET = 8


class Endpoint:
    """No message quotes the url, the variable's name or the reply: any of them may hold a key."""

    def __init__(self, name: str, url: str, key_variable: str) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (AttributeError, TypeError, ValueError):
            is_valid = False
        if not is_valid or not re.fullmatch(r"[!-~]+", url):
            raise ModelError("The url must look like 'http://localhost:8080/v1', in plain ASCII.")
        if "@" in url.partition("?")[0]:
            raise ModelError(
                "The url holds a user name or a password. Take it out, and put the key in the "
                f"environment variable {USUAL_VARIABLE}."
            )
        if not (isinstance(key_variable, str) and key_variable.isidentifier()):
            raise ModelError(
                "key_variable is the name of an environment variable, such as 'OPENAI_API_KEY', "
                "and not the key itself."
            )
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self.host = f"{parts.scheme}://{parts.netloc}"
        self.identity = self.host + path
        self._url = self.identity + (f"?{parts.query}" if parts.query else "")
        self._in_query = [value for _, value in parse_qsl(parts.query)]
        self._name, self._key_variable = name, key_variable

    def answer(self, messages: list[dict[str, str]], max_tokens: int, timeout: float) -> str:
        body = {"model": self._name, "messages": messages}
        try:
            reply = self._post(body | {"max_tokens": max_tokens, "temperature": 0}, timeout)
        except _BadRequestError:  # OpenAI's reasoning models take neither of those two
            reply = self._post(body | {"max_completion_tokens": max_tokens}, timeout)
        return self._text(reply, max_tokens)

    def without_secrets(self, text: str) -> str:
        for secret in (os.environ.get(self._key_variable, "").strip(), *self._in_query):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[key]")
        return text

    def _headers(self) -> dict[str, str]:
        key = os.environ.get(self._key_variable, "").strip()
        if not key and self._key_variable != USUAL_VARIABLE:
            raise ModelError("The environment variable that key_variable names is not set.")
        if not re.fullmatch(r"[!-~]*", key):
            raise ModelError("The key holds a space, or a character that is not plain ASCII.")
        headers = {"Content-Type": "application/json", "User-Agent": "supersim"}
        return headers | ({"Authorization": f"Bearer {key}"} if key else {})

    def _post(self, body: dict[str, Any], timeout: float) -> bytes:
        content, sent = json.dumps(body).encode(), threading.Event()

        def sending() -> Iterator[bytes]:
            yield content
            sent.set()

        headers = self._headers() | {"Content-Length": str(len(content))}
        request = urllib.request.Request(self._url, sending(), headers)
        reply: Future[bytes] = Future()

        def exchange() -> None:
            try:
                reply.set_result(_fetch(request, timeout))
            except Exception as error:
                reply.set_exception(error)

        # A socket's timeout starts again with every byte, so only a thread can bound the whole.
        threading.Thread(target=exchange, daemon=True).start()
        try:
            return reply.result(timeout)
        except (OSError, ValueError, http.client.HTTPException) as error:
            failure = self._explained(error, timeout, sent.is_set())
        raise failure  # out here, so that it does not carry the original along

    def _explained(self, error: Exception, timeout: float, is_sent: bool) -> NoAnswerError:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
            return self._of_status(error.code, error.headers.get("Retry-After", ""))
        reason, kind = getattr(error, "reason", error), NoAnswerError if is_sent else NotTakenError
        if isinstance(reason, TimeoutError):
            return kind("timeout", f"{self.host} gave no answer in {timeout:g} s.")
        return kind(
            "unreachable", f"Cannot reach {self.host} ({type(reason).__name__}). Is it running?"
        )

    def _of_status(self, status: int, retry_after: str) -> NoAnswerError:
        said = f"{self.host} answered with status {status}"
        if status == 429 or (status >= 500 and retry_after):
            cause: Cause = "rate_limit" if status == 429 else "unreachable"
            busy = NotTakenError(cause, f"{said}: too many requests. Try again later.")
            busy.retry_after = _seconds(retry_after)
            return busy
        if status in (408, 504):
            return NoAnswerError("timeout", f"{said}: it ran out of time.")
        if status >= 500:
            return NoAnswerError("unreachable", f"{said}, an error of its own.")
        if status < 400:
            return NotTakenError("refusal", f"{said}, a redirect. Give the final url.")
        kind = _BadRequestError if status == 400 else NotTakenError
        return kind("refusal", f"{said}. Check the url, the model's name and the key.")

    def _text(self, reply: bytes, max_tokens: int) -> str:
        if len(reply) > _MOST_BYTES:
            raise NoAnswerError("malformed", f"The reply of {self.host} is over 1 MB.")
        try:
            choice = json.loads(reply)["choices"][0]
            text, refusal = choice["message"].get("content"), choice["message"].get("refusal")
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            choice, text, refusal = {}, None, None
        if refusal or choice.get("finish_reason") == "content_filter":
            raise NoAnswerError("refusal", f"{self._name} declined to answer.")
        if choice.get("finish_reason") == "length" and not str(text or "").strip():
            raise NoAnswerError(
                "malformed",
                f"{self._name} reached max_tokens={max_tokens} before it gave any answer, as a "
                "model that reasons first may. Raise max_tokens.",
            )
        if not isinstance(text, str):
            raise NoAnswerError("malformed", f"The reply of {self.host} is no chat completion.")
        return text


class _BadRequestError(NotTakenError):
    pass


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date (RFC 9110, 10.2.3). Anything else asks for no wait."""
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", retry_after.strip()):
        return float(retry_after)
    try:
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (OverflowError, ValueError):
        return 0.0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """urllib would send the key on to wherever a redirect points."""


def _fetch(request: urllib.request.Request, timeout: float) -> bytes:
    end, reply = time.monotonic() + timeout, bytearray()
    with urllib.request.build_opener(_NoRedirects).open(request, timeout=timeout) as response:
        while len(reply) <= _MOST_BYTES and (part := response.read1(1 << 16)):
            if time.monotonic() > end:
                raise TimeoutError
            reply += part
    return bytes(reply)
