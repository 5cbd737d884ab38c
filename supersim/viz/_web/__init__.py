"""A model's learned students as a web page, which needs no Python and no network."""
