"""The file in which answers, and failures to answer, are kept."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from supersim import ModelError
from supersim.learned.language._no_answer import Cause

#: Why there was no answer, or None; and the message, or the answer.
Outcome = tuple[Cause | None, str]


class AnswerCache:
    """One SQLite file, which threads and processes may share."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, digest: str) -> Outcome | None:
        with self._opened() as file:
            return _row(file, digest)

    def keep(self, digest: str, model: str, prompt: str, outcome: Outcome) -> Outcome:
        """What the file then holds. The first answer stands, so that all who ask get the same."""
        with self._opened() as file:
            file.execute(
                f"INSERT INTO {'failures' if outcome[0] else 'answers'} VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (digest) DO UPDATE "
                "SET failure = excluded.failure, text = excluded.text WHERE failure IS NOT NULL",
                (digest, model, prompt, *outcome),
            )
            return _row(file, digest) or outcome

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as file, file:
                for table in "answers", "failures":
                    file.execute(
                        f"CREATE TABLE IF NOT EXISTS {table} (digest TEXT PRIMARY KEY, "
                        "model TEXT, prompt TEXT, failure TEXT, text TEXT)"
                    )
                yield file
        except (OSError, sqlite3.Error) as error:
            raise ModelError(
                f"Cannot keep a language model's answers in {self.path}: {error}. Name another "
                "file as cache=, or pass cache=False."
            ) from None


def _row(file: sqlite3.Connection, digest: str) -> Outcome | None:
    """A failure among the `answers` of an older file may be of a question that was never sent."""
    return file.execute(
        "SELECT failure, text FROM answers WHERE digest = :digest AND failure IS NULL UNION ALL "
        "SELECT failure, text FROM failures WHERE digest = :digest ORDER BY failure",
        {"digest": digest},
    ).fetchone()
