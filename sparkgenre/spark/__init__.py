"""The session, and one module per stage."""
