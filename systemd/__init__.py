"""The unit files, as package data."""
