"""Every change to a reward between the env and the loss, and the way back to the env's units."""
