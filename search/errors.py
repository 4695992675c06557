"""The error for work that could not be finished, though the input was sound."""


class SearchError(RuntimeError):
    """The message names the cause and the remedy, and is shown without a traceback."""
