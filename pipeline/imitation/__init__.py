"""Demonstrations in Minari datasets, and cloning their actions."""
