"""Weather, seasons and recorded forcing."""
