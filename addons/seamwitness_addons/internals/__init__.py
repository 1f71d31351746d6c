"""Everything that leans on mitmproxy's private parts. It is why the version is pinned.

Stock mitmproxy carries on after a hook fails, cannot hold a reply's last bytes, and turns some
requests away without any hook. These subclasses change that, and trim its costliest habits.
"""
