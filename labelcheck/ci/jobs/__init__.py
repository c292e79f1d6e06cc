"""Jobs, expanded into matrix legs and followed step by step."""
