"""What is stored about tables and runs: the ledger, the journal and the release's manifest."""
