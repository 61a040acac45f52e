"""Gymnasium spaces, laid out as flat arrays."""
