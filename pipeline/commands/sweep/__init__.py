"""Running the jobs of a Hydra sweep, and reporting on them."""
