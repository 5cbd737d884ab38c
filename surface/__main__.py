"""Record new public names, and rebuild docs/reference."""

from surface import record, reference

record.extend()
reference.write()
