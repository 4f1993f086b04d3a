"""Start an installed browser through its own WebDriver. Nothing is downloaded."""

import os
import shutil
from pathlib import Path
from typing import Any

DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver", "webkit": "WebKitWebDriver"}
_QUIET_CHROMIUM = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
)  # fmt: skip


def start_browser(name: str, downloads: Path | None = None) -> Any:
    """WebKit has no headless mode, so it needs a screen, such as xvfb-run's."""
    from selenium import webdriver

    program = shutil.which(DRIVERS[name])
    if program is None:
        raise FileNotFoundError(f"There is no {DRIVERS[name]} on PATH")
    options: Any
    driver: Any
    if name == "chromium":
        options, is_root = webdriver.ChromeOptions(), hasattr(os, "geteuid") and os.geteuid() == 0
        for argument in (*_QUIET_CHROMIUM, *["--no-sandbox"] * is_root):
            options.add_argument(argument)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)} if downloads else {})
        driver = webdriver.Chrome(options, webdriver.ChromeService(program))
    elif name == "firefox":
        options = webdriver.FirefoxOptions()
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        driver = webdriver.Firefox(options, webdriver.FirefoxService(program))
    else:
        driver = webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), webdriver.WebKitGTKService(program))
    driver.set_window_size(1400, 1000)
    return driver
