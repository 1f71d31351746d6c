"""A provider's usage records against the wire, or against a ledger. docs/usage.md has the rules."""
