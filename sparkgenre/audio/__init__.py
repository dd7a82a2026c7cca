"""Bytes to mono samples and embedded tags."""
