"""What the options and the user's files stand for: targets, sources, formats, recordings."""
