"""MuJoCo tasks written over a whole batch of simulations."""
