"""What other services use to send turns and to follow them."""
