"""`paceline imitate`: behaviour cloning into an ordinary run folder."""
