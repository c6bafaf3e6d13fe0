"""What a reviewer does with results: explain, spread, report and diff."""
