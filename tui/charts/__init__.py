"""Charts: the drawing that all of them share, and the view that explores them."""
