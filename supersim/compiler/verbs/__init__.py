"""What a rule can do. Each function is one source for compiled code and for the debug switch."""
