"""What envs from particular libraries need."""
