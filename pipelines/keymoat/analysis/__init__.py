"""From linked bitcode to a plan: the request, the engines, and their budget."""
