"""The commands by which users check a hardened build: verify, audit and scan."""
