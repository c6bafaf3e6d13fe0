"""The subcommands of `keymoat`: thin ones, over plain functions."""
