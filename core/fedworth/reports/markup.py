"""Messages as HTML, for the report and the console."""

import re

from markupsafe import Markup, escape


def ticks(message: str) -> Markup:
    """Messages are written for terminals too, with names between backticks."""
    # Given a `Markup`, Python 3.11's `re.sub` would escape the new tags too.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))
