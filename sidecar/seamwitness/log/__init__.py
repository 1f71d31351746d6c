"""The signed log: rows, notes, the Merkle tree, the store and the verifier."""
