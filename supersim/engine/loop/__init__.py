"""The run loop: steps, sub-steps, and chunks of worlds."""
