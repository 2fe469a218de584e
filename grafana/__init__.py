"""The dashboards, as code. `make dashboards` writes the files that are committed beside it."""

import warnings

# The classic model is the one that every Grafana imports and provisions.
warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
