"""What each package manager and build tool does to an image."""
