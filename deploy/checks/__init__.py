"""Proofs that are too slow, or need too many downloads, for the test suite. The Makefile runs them."""
