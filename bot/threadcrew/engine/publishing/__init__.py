"""From an approval to a pull request: stored work that a restart takes up again."""
