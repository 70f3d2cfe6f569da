"""The project as Dagster assets, checks, jobs, schedules and sensors."""
