"""Giving a child process the settings and patches that a script has made in an env's modules.

A child imports each module afresh. So the parent lists what those modules hold, and the child,
once it has imported one, takes over whatever differs.
"""
