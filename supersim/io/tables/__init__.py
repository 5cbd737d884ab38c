"""Tables as people save them.

`_source` turns any file into UTF-8 text, `_separator` and `_records` cut that into cells, and
`_header` and `_body` find the table among them. `_columns` has pandas parse the `_bulk`, and
hands what is not a plain number to `_numbers` and `_dates`.
"""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._mixed import refuse_mixed
    from ._names import bare, find_column, first_known, key, words
    from ._options import check_choice
    from ._read import read_table
    from ._unit_names import unit_in_name, unit_of

export_lazily(__name__)
