"""The subcommands of `openreg`. Each module has `add_arguments` and `run`."""
