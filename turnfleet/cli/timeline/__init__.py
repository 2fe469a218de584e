"""`show`: a conversation's log as a timeline."""
