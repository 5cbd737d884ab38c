"""The live world of a dashboard, and what can be done to it. Nothing here imports Panel."""
