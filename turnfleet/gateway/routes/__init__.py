"""The routes. Each is named after the method of `Client` that it calls."""
