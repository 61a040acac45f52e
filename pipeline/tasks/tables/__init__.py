"""Reading tables as people save them, and writing tables that are safe to open."""
