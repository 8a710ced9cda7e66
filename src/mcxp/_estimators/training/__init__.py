"""What the methods that learn from pilots have in common, and their numerical steps."""
