"""Show the scores of a replay: as a table in the terminal, and as a page."""
