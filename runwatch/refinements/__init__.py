"""What an option adds to each snapshot, or takes away."""
