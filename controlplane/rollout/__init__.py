"""Changing nodes' images: who may get which, in what order, and the proof that it works."""
