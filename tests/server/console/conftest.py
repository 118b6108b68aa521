import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.chromium import QUIET


@pytest.fixture(scope="module")
def browser(missing):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        missing("needs Chromium on the PATH, such as Debian's package `chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)
