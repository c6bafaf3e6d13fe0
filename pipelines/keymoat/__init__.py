"""keymoat: finds the secrets of a C program and puts them behind a memory protection key."""

__version__ = "0.1.0"
