"""The trainer, and files of weights."""
