"""What a person can ask for, by a command or by a job in Dagster, and what they are told."""
