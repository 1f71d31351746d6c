"""The fold: what the rows so far say of agents, runs and open exchanges."""
