"""The commands by which users check a hardened build: verify, audit and scan."""

# The exit status of a check that ran, and found something.
FOUND = 3
