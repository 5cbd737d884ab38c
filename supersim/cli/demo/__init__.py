"""The lynx-hare study that `supersim demo` runs."""
