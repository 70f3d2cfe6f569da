"""Notices what should have happened and did not: deadlines, trust, alerts and the watchdog."""
