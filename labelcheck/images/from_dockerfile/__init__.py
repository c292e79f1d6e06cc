"""What an image holds, and so whether it can use a GPU."""
