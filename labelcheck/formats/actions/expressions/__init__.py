"""GitHub's `${{ }}` expressions."""
