"""What the real API refuses, by subject. Each check raises `Rejected` or returns nothing."""
