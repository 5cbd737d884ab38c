"""Tables as people save them.

`_source` turns any file into UTF-8 text, `_separator` and `_records` cut that into cells, and
`_header` and `_body` find the table among them. `_columns` has pandas parse the `_bulk`, and
hands what is not a plain number to `_numbers` and `_dates`.
"""

from supersim.io.tables._read import read_table

__all__ = ["read_table"]
