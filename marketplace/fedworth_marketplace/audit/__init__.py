"""Export the log, and check it: an export offline, or a database in place."""

from fedworth_marketplace.audit.checking import Report
from fedworth_marketplace.audit.export import export, export_zip
from fedworth_marketplace.audit.live import verify_live
from fedworth_marketplace.audit.offline import verify
from fedworth_marketplace.errors import WrongEntryError

__all__ = ["Report", "WrongEntryError", "export", "export_zip", "verify", "verify_live"]
