"""The users' API: HTTP and JSON on a unix socket. controlplane.client is its other end."""
