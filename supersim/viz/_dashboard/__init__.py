"""The dashboard. `_page.VIEWS` lists its tabs, and `_visit` is all that they share."""
