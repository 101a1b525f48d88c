"""From an inventory to machines: checks, images and identities."""
