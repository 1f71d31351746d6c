"""The mitmproxy addons of Seamwitness, and the only code that imports mitmproxy. All internal."""

import sys
from importlib import util

# mitmproxy.addons imports all of its addons, among them a web app and an LDAP client. Leaving the
# package empty keeps them out of the process, and saves a third of a worker's start.
if _spec := util.find_spec("mitmproxy.addons"):
    sys.modules.setdefault(_spec.name, util.module_from_spec(_spec))
