"""One search on one table, and the files that come of it."""
