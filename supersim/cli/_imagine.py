"""`supersim imagine`: a scenario file from a sentence."""

from __future__ import annotations

import shlex
from pathlib import Path

import supersim as ss


def imagine_file(text: str, out: Path, language_model: str | None, url: str | None) -> None:
    if url is not None and language_model is None:
        raise ss.ModelError("--url needs --language-model, the name that the server knows it by.")
    asked = None if language_model is None else ss.words.LanguageModel(language_model, url=url)
    imagined = ss.words.imagine(text, language_model=asked)
    imagined.save(out)
    print(imagined)
    print(f"Wrote {out}. Its parameters are illustrative. To run it, or to watch it:")
    print(
        f"  supersim run {shlex.quote(str(out))} --out {shlex.quote(str(out.with_suffix('.nc')))}"
    )
    print(f"  supersim serve {shlex.quote(str(out))}")
