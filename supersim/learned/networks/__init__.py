"""The building blocks that networks share."""
