"""What people and events do to fields and species alike."""
