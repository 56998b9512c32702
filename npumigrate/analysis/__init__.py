"""What the user's code means, worked out without running it."""
