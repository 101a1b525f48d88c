"""Muster's control plane. docs/design.md has the map."""
