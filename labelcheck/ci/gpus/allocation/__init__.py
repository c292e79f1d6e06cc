"""Ad-hoc allocation: commands become facts, and one classifier judges the facts."""
