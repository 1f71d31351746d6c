"""One place for many sidecars. PostgreSQL has all of its state, so any number of copies may run."""
