"""Window vectors to genre probabilities."""
