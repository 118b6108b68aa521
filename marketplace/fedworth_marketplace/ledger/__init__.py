"""The signed log as it is stored: its entries, their checks, and receipts."""
