"""Landing files become typed batches, exactly or not at all."""
