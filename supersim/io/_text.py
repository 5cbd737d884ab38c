"""The bytes of a user's text file as UTF-8."""

from supersim.core import ModelError
from supersim.io._guesses import Guesses

#: The encodings that are guessed. A longer list gives more wrong guesses, so others need encoding=.
_ENCODINGS = frozenset(
    "utf-8 utf-8-sig utf-16le utf-16be windows-1252 windows-1250 windows-1251 windows-1253 "
    "shift_jis euc-kr".split()
)


def as_utf8(data: bytes, name: str, guesses: Guesses, encoding: str | None = None) -> bytes:
    """Decode `data`, guessing its encoding if none is given, and drop any byte-order mark.

    turbohtml has Firefox's detector, which the digits and codes of a table do not mislead, as they
    do detectors that expect prose.
    """
    if not encoding:
        if data.isascii():
            return data
        from turbohtml.detect import Detection, detect

        # Unless European encodings are preferred, the "µg" of a heading is read as Chinese.
        if not (encoding := detect(data, Detection(allowed=_ENCODINGS, tld="eu")).encoding):
            raise ModelError(f"{name} is not text. If it is, name its encoding with encoding=.")
        if not encoding.startswith("UTF"):
            guesses.add("encoding", encoding, "it fits the letters best")
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except (ValueError, LookupError) as error:
        raise ModelError(
            f"{name} is not text in {encoding}: {error}. Save it as UTF-8, or pass another "
            "encoding=."
        ) from None
