"""The files that keymoat reads and writes: tags, rules, relations and results."""
