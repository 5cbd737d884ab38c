"""The real model that tests use, where it can be had."""

from functools import cache

import pytest

from supersim.words import LanguageModel

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def small_model():
    """One for all tests, since it takes seconds to load. Nothing is answered from a cache."""
    pytest.importorskip("transformers", reason="It needs: pip install 'supersim[language]'")
    import huggingface_hub as hub

    if not isinstance(hub.try_to_load_from_cache(NAME, "model.safetensors"), str):
        try:  # one short attempt, where a download would try many times
            hub.get_hf_file_metadata(hub.hf_hub_url(NAME, "model.safetensors"), timeout=5)
        except Exception as error:
            pytest.skip(f"{NAME} cannot be downloaded here ({type(error).__name__}).")
    return LanguageModel(NAME, cache=False, timeout=3600)
