"""Join the launches of one training, and judge what only shows across them."""
