"""The settings of `serve`. Each is a flag, a SEAMWITNESS_* variable and a TOML key."""

from seamwitness.settings.loading import CONFIG_FILE, load
from seamwitness.settings.model import SECRETS, Settings, flag, is_repeatable
from seamwitness.settings.values import comma_separated

__all__ = ["CONFIG_FILE", "SECRETS", "Settings", "comma_separated", "flag", "is_repeatable", "load"]
