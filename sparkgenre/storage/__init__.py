"""Where files live: listing, label files and the tag table."""
