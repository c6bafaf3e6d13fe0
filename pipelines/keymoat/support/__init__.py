"""What every other folder needs: errors, files, the terminal, and where the parts are."""
