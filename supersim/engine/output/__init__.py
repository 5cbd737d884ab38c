"""What a run records, and the state from which it resumes."""
