"""Language models, local or behind an OpenAI-compatible url, and students of their choices."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._choice_model import fit_choices, logits
    from ._language_model import LanguageModel
    from ._no_answer import Cause, NoAnswerError, NotTakenError

export_lazily(__name__)
