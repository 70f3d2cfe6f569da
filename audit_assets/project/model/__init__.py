"""The frozen values that a loaded project consists of."""
