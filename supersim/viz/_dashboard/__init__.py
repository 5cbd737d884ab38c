"""The dashboard. From the bottom up: `world`, `controls`, `views`, the page and its server."""
