"""The agent loop, without I/O: `fold` turns a log into a state, and `decide` a state into actions.

Nothing here reads a clock, makes an id or calls a user's code. Those are effects, and their answers come back as
records. So a coordinator that takes over runs the same code as one that carries on.
"""
