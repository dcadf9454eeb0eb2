"""Drive Chromium: perform actions, detect idleness, take snapshots and resolve locators."""
