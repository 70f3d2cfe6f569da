"""Has dbt build in private, and takes all of its tables through the gate together."""
