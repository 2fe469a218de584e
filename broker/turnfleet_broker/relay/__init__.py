"""What crosses from one slot to another, or out of Redis: the intake, its replies, and webhooks' deliveries."""
