"""The runners that jobs ask for, and what the configuration and their labels say about them."""
