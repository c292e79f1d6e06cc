"""`labelcheck server`: findings in an editor, over the Language Server Protocol."""
