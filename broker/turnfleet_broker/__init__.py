"""Everything that knows Redis: records, keys, scripts, the client, and the runtime that both worker roles share."""
