"""Pure maths: returns, losses and running statistics."""
