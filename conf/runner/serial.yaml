# Collects, then learns.
type: serial
