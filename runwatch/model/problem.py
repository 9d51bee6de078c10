"""The one exception that is meant for the user's eyes."""


class Problem(Exception):
    """Bad input. The message is one plain line that names the cause and the remedy."""


class Unavailable(Problem):
    """The input is right, but what it names cannot be read from here."""
