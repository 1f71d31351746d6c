"""Observes a cgroup from the kernel, with eBPF. docs/kernel.md says what it sees."""
