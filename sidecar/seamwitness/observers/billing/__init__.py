"""Gets a provider's usage records, from its API or a file, and has them written to the log."""
