"""One kind of side evidence a file."""
