"""Settings: their types, how a TOML file becomes them, and where secrets come from."""
