"""The head daemon: the two cores, their store, and the APIs for users and nannies."""
