"""What the proxy's benchmarks share: a stand-in, a client, loads and contenders."""
