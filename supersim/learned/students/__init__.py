"""Networks that stand in for processes."""
