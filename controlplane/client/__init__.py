"""The Python client, which the CLI uses too. docs/python.md has examples."""

from controlplane.client.client import Client, Result
from controlplane.model.errors import MusterError

__all__ = ["Client", "MusterError", "Result"]
