"""Sparse coding: encoders, codebook learning and pooling."""
