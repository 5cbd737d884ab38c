"""A language model on this machine."""

import json
import sys

import pytest
from language.small_model import small_model

import supersim as ss
from supersim.words import LanguageModel, NoAnswerError


def test_a_real_model_answers():
    assert "Paris" in small_model().ask("What is the capital of France?", max_tokens=9)


def test_a_real_model_refuses_a_prompt_that_it_cannot_hold():
    with pytest.raises(NoAnswerError, match="holds 8192 tokens"):
        small_model().ask("hare " * 9000)


def test_an_answer_that_is_cut_short_by_the_timeout_is_not_given(monkeypatch):
    monkeypatch.setattr(small_model(), "_timeout", 1e-9)
    with pytest.raises(NoAnswerError) as caught:
        small_model().ask("Tell a story.")
    assert caught.value.cause == "timeout"


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ss.ModelError, match=r"pip install 'supersim\[language\]'"):
        LanguageModel("m", cache=False).ask("Hello?")


def test_a_folder_gives_no_code_to_run_and_no_pickle_to_open(tmp_path):
    transformers = pytest.importorskip("transformers")
    import torch
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({"hare": 0, "end": 1}, unk_token="hare"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=2, num_hidden_layers=1, eos_token_id=1, bos_token_id=0, **sizes
    )
    network = transformers.LlamaForCausalLM(config)
    torch.nn.init.zeros_(network.lm_head.weight)  # so the first word always wins
    network.save_pretrained(tmp_path)

    def ask():
        return LanguageModel(tmp_path, cache=False).ask("hare", max_tokens=1)

    assert ask() == "hare"
    usual = (tmp_path / "config.json").read_text()
    own = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"},
    }
    (tmp_path / "config.json").write_text(json.dumps(json.loads(usual) | own))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ss.ModelError, match="no code of its own"):
        ask()
    assert not (tmp_path / "ran").exists()
    (tmp_path / "config.json").write_text(usual)
    (tmp_path / "model.safetensors").unlink()
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ss.ModelError, match="safetensors"):
        ask()
