"""Get readings off machines, files and the demo."""
