"""Defining tools, and the worker that runs them."""
