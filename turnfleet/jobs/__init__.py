"""What is built on arq, which is the extra `jobs` and is imported only where it is used."""

from turnfleet.jobs.tools import arq_tool

__all__ = ["arq_tool"]
