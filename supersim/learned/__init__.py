"""Every network, the processes that run them, and their training."""
