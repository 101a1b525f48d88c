"""Muster beside its peers. docs/benchmarks.md has the command and the figures."""
