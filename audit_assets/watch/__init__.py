"""What should have happened and did not: journal, deadlines, trust and alerts."""
