"""A few shared connections per process, to whichever servers are primary now."""
