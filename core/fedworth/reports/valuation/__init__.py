"""`fedworth.report`: a finished valuation as a page and as a spreadsheet."""
