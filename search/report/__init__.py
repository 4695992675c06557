"""One offline HTML page about a search."""
