"""One reader per ledger format, each giving claims."""
