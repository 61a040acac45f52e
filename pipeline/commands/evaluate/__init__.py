"""`evaluate`: score, watch or record an agent."""
