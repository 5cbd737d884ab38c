"""A visitor's session, and the widgets from which the views are built."""
