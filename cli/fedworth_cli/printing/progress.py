"""The SDK's progress bar, loaded only when a command runs."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedworth_client.progress import Show


def progress_bar() -> AbstractContextManager["Show"]:
    from fedworth_client import progress

    return progress.progress_bar()
