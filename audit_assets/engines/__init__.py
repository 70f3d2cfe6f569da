"""One small interface to every warehouse."""
