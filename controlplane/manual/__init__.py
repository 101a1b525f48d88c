"""The manual that a cluster writes of itself, and its drift from the inventory."""
