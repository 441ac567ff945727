"""Frame outcomes, the run log, its summary and its report."""
