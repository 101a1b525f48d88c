"""How a task reaches a node, and its results their owner."""
