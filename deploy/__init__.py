"""Setting up, packing and scheduling. Run these from the checkout; they are not part of the installed package."""
