"""What the API and the console share of an order: its service, quote, results and report."""
