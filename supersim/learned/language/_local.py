"""Chat completions from a Hugging Face model on this machine."""

import threading
import time
from pathlib import Path
from typing import Any

from supersim import ModelError
from supersim.core import need_extra
from supersim.learned.language._no_answer import NoAnswerError


class LocalModel:
    """Loaded at the first question that the cache cannot answer. Decoding is greedy."""

    host = ""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._loaded: tuple[Any, Any] | None = None
        # A folder can be trained again under the same name.
        weights = sorted(Path(name).glob("*.safetensors")) if Path(name).is_dir() else []
        self.identity = " ".join(f"{w.stat().st_size}:{w.stat().st_mtime_ns}" for w in weights)

    def answer(self, messages: list[dict[str, str]], max_tokens: int, timeout: float) -> str:
        with self._lock:
            self._loaded = self._loaded or _load(self._name)
            tokenizer, network = self._loaded
            tokens = _tokens(tokenizer, messages)
            length = tokens["input_ids"].shape[1]
            room = getattr(network.config, "max_position_embeddings", length + max_tokens)
            if length + max_tokens > room:
                raise NoAnswerError(
                    "refusal",
                    f"{self._name} holds {room} tokens, but the prompt has {length} and the "
                    f"answer may have {max_tokens}. Shorten them.",
                )
            end = time.monotonic() + timeout
            written = network.generate(
                **tokens,
                max_new_tokens=max_tokens,
                max_time=timeout,
                do_sample=False,
                pad_token_id=tokenizer.eos_token_id,
            )
            if time.monotonic() > end:  # where it was cut off depends on the machine's load
                raise NoAnswerError("timeout", f"{self._name} gave no answer in {timeout:g} s.")
            return str(tokenizer.decode(written[0, length:], skip_special_tokens=True))

    def without_secrets(self, text: str) -> str:
        return text


def _tokens(tokenizer: Any, messages: list[dict[str, str]]) -> Any:
    if not tokenizer.chat_template:
        return tokenizer("".join(f"{m['content']}\n" for m in messages), return_tensors="pt")
    from jinja2 import TemplateError

    options = {"add_generation_prompt": True, "return_dict": True, "return_tensors": "pt"}
    try:
        return tokenizer.apply_chat_template(messages, **options)
    except TemplateError:  # some models have no system role
        joined = "\n\n".join(m["content"] for m in messages)
        return tokenizer.apply_chat_template([{"role": "user", "content": joined}], **options)


def _load(name: str) -> tuple[Any, Any]:
    need_extra("language", "A local language model", "transformers")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    for is_offline in (True, False):  # a model that is already here needs no network
        safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": is_offline}
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, **safely)
            safely |= {"use_safetensors": True, "dtype": "float32"}
            return tokenizer, AutoModelForCausalLM.from_pretrained(name, **safely)
        except Exception as error:  # the hub, its HTTP client and each file format have their own
            reason = str(error).strip().partition("\n")[0]
    raise ModelError(
        f"Cannot load the language model {name!r}. It must be a folder, or a name on Hugging Face, "
        f"of a text generator with safetensors weights and no code of its own. ({reason})"
    )
