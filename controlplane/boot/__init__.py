"""The head's boot service: what each node boots, and how it gets its identity."""
