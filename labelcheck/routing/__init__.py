"""Follows Celery tasks from their routes to the workers that take their queues."""
