"""The audit-assets command."""
