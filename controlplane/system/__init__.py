"""What the daemons and the client need from Linux and from Python's packaging."""
