"""What the API and the console share of an order: placing, planning, quotes and reports."""
