"""Lines for the user. They go to standard error, so that child processes can write them too."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    """Print a line without tearing the progress bar."""
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    say(f"Warning: {message}")
