"""The one exception that is meant for the user's eyes."""


class Problem(Exception):
    """Bad input. The message is one plain line that names the cause and the remedy."""
