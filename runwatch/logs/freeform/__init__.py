"""Read lines that follow no known format, by the words that people commonly use."""
