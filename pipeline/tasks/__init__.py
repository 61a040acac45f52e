"""Ordinary Gymnasium envs, with their readers and reports."""
