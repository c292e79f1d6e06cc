"""Plans and writes changes to a project: fixes, manifest rows and a first configuration."""
