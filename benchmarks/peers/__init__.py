"""Other libraries, each run as a program that prints one line of JSON last."""
