"""A module per command, or per family of commands."""
