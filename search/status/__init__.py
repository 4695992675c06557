"""A search's progress and leaderboard, readable at once while it runs."""
