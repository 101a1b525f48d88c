"""Copies of what the head cannot regenerate, and putting one back."""
