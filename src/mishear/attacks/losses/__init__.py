"""What a search lowers: losses of words, the penalty, and the guard."""
