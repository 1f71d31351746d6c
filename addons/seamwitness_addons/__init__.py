"""The mitmproxy addons of Seamwitness, and the only code that imports mitmproxy. All internal."""
