"""What the model sees of a conversation, and how that is kept within its window. Pure, like the loop."""
