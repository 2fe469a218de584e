"""A customer-support agent, the shop behind it, and the story that `turnfleet demo` tells."""
