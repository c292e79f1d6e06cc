"""How work gets at GPUs: the classifier, containers and the queue."""
