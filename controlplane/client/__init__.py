"""The Python client, which the CLI uses too. docs/python.md has examples."""

from controlplane.client.client import Client

__all__ = ["Client"]
