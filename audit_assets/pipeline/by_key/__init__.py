"""The shortcut of `by_key` rules: a large table is audited only where it changed."""
