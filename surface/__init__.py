"""The public surface: its record, which a test holds the package to, and its reference pages."""
