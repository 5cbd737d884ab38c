"""A language model to put questions to: a local one, or one behind an OpenAI-compatible url."""
