"""A progress bar that any thread may advance."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

from tqdm.auto import tqdm

ShowProgress = bool | Callable[[float], object] | None


class Progress:
    """Shown, unless told otherwise, in a terminal or a notebook once a second has passed.

    A function in place of `shown` is called with the share that is done.
    """

    def __init__(self, name: str, total: float, shown: ShowProgress, done: float = 0) -> None:
        self._report, self._done, self._total = shown if callable(shown) else None, done, total
        shown = False if callable(shown) else shown
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._shown, self._lock = (is_watched if shown is None else bool(shown)), threading.Lock()
        self._bar = tqdm(
            desc=name,
            total=total * (1 + 1e-9),  # the sum of the steps may round upward
            initial=done,
            disable=not self._shown,
            delay=0 if shown else 1,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        )

    @property
    def is_read(self) -> bool:
        """Whether anyone sees what is added."""
        return bool(self._report or self._shown)

    @property
    def is_reported(self) -> bool:
        return self._report is not None

    def add(self, done: float) -> None:
        if self._report:
            with self._lock:
                self._done += done
                self._report(min(self._done / self._total, 1.0))
        elif self._shown:
            with self._lock:
                self._bar.update(done)

    def say(self, news: str) -> None:
        self._bar.set_postfix_str(news, refresh=False)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()
