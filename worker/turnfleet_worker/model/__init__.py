"""Speaking to the Messages API."""
