"""The camera and the classical renderer."""
