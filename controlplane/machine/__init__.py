"""What runs on a machine, as root, to install it and to make it what the inventory describes."""
