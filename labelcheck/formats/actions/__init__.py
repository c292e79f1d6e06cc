"""The syntax of GitHub Actions: workflows, expressions, matrices and check names."""
