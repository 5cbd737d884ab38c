"""`supersim imagine`: a scenario file from a sentence."""

import shlex
from pathlib import Path
from typing import Annotated

import supersim as ss
from supersim.cli._flags import Overwrite, argument, flag


def imagine(
    text: Annotated[str, argument("A world, in plain English.")],
    out: Annotated[Path, flag("The scenario file to write.", "FILE.toml")],
    language_model: Annotated[
        str | None, flag("A Hugging Face model or folder, to read freer text.", "NAME")
    ] = None,
    url: Annotated[
        str | None,
        flag("An OpenAI-compatible endpoint of that model. Its key is $SUPERSIM_API_KEY.", "URL"),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a scenario file from a sentence."""
    from supersim.core.files import check_writable
    from supersim.words import IMAGINED

    check_writable(out, IMAGINED, overwrite)
    if url is not None and language_model is None:
        raise ss.ModelError("--url needs --language-model, the name that the server knows it by.")
    asked = None if language_model is None else ss.words.LanguageModel(language_model, url=url)
    imagined = ss.words.imagine(text, language_model=asked)
    imagined.save(out, overwrite=overwrite)
    print(imagined)
    print(f"Wrote {out}. Its parameters are illustrative. To run it, or to watch it:")
    file, result = (shlex.quote(str(path)) for path in (out, out.with_suffix(".nc")))
    print(f"  supersim run {file} --out {result}\n  supersim serve {file}")
