"""`orders`: what a trading agent would do at the next open."""
