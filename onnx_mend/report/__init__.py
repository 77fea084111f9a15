"""Results as text for a terminal, as JSON, and as an HTML page."""

JSON_VERSION = 1
