"""One module per feature: its slice of the state, how records fold into it, and its rule."""
