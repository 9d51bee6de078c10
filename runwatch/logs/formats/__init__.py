"""The built-in log formats: a TOML file each, and a module for those that need state."""
