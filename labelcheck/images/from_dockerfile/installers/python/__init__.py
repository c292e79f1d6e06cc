"""The installers of wheels: pip, uv, and the tools that manage a project."""
