"""Follows GNU Makefiles. A host starts with `running.follow_make`."""
