"""Samples to frames and descriptors."""
