"""Worlds from words, and the language models that can read them or speak for people."""

from supersim.learned.language._language_model import LanguageModel
from supersim.learned.language._no_answer import NoAnswerError
from supersim.words._imagine import Imagined, imagine

__all__ = ["Imagined", "LanguageModel", "NoAnswerError", "imagine"]
