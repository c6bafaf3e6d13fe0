"""Watching other processes: their system calls, their code and their memory."""
