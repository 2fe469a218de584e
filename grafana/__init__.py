"""The dashboards, as code. `make dashboards` writes the files that are committed beside it."""
