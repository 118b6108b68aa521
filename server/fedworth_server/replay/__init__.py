"""An auditor's check of a valuation's scores: the coordinator's side again, from a transcript."""
