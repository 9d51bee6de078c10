"""One module for each vendor's device tool."""
