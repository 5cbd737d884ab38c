"""Language models, local or behind an OpenAI-compatible url, and students of their choices."""
