"""The default dispatcher: each node's nanny dials the head and keeps one connection."""

from controlplane.dispatch.nanny.dispatcher import NannyDispatcher

__all__ = ["NannyDispatcher"]
