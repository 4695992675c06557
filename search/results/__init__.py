"""What follows a search: confirming, testing, exporting, reproducing and pruning its cache."""
