"""Evidence for others: bundles, and witnesses."""
