"""One message for whatever a library raises on a damaged map file."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from supersim.core import ModelError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ModelError, PermissionError):
        raise
    except (EOFError, LookupError, OSError, OverflowError, TypeError, ValueError, zlib.error) as e:
        cause = str(e.__cause__ or e).partition("\n")[0]
        raise ModelError(f"{path} is damaged, cut short, or of a rare kind: {cause:.200}") from None
