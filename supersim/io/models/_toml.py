"""Parse a scenario file, in a time that no content can make long."""

import math
import re
import tomllib
from pathlib import Path
from typing import Any

from supersim.core import ModelError
from supersim.core.model import check_plausible

_MOST_BYTES = 20e6
_STRINGS_AND_COMMENTS = re.compile(
    r"""#[^\n]*+"""
    r'''|"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?""",
    re.DOTALL,
)
#: tomllib's time for a key grows as the square of its parts, and so does Python's for a number.
_ABSURD = {
    "a key of over 30 parts": re.compile(r"\.(?:[\w \t-]*+\.){29}"),
    "a number or key of over 200 characters": re.compile(r"(?<!\w)\w{201}"),
}


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ModelError(f"There is no file {path}.")
    if path.stat().st_size > _MOST_BYTES:
        raise ModelError(f"{path} is over 20 MB. Keep maps and series in files of their own.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    bare = _STRINGS_AND_COMMENTS.sub(lambda found: " " + "\n" * found[0].count("\n"), text)
    for what, pattern in _ABSURD.items():
        if found := pattern.search(bare):
            line = bare.count("\n", 0, found.start()) + 1
            raise ModelError(f"{path}, line {line}, has {what}. Shorten it.")
    try:
        check_plausible(data := tomllib.loads(text, parse_float=_number))
    except RecursionError:
        raise ModelError(f"{path} has lists or tables nested too deeply to be read.") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise ModelError(f"{path} is not valid TOML: {error}. Text goes in quotes.") from None
    return data


def _number(text: str) -> float:
    if math.isinf(number := float(text)) and "inf" not in text:
        raise ModelError(f"{text:.30} is too large a number. For no limit, write inf.")
    return number
