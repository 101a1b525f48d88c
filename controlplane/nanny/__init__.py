"""The node daemon: it starts tasks, watches them, and brings their results back."""
