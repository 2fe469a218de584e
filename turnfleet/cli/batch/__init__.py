"""`send --file`: a batch of turns from JSON Lines, which can be run again after any interruption."""
