"""Which version of own code is loaded. Nothing outside this package changes `sys.modules`."""
