"""The built-in methods: one folder for each kind. `registry.toml` names them."""
