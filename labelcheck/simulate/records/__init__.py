"""What jobs really did, from GitHub's job records and the queue's log."""
