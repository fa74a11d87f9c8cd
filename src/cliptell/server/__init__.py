"""The HTTP service and its web page. The routes are public; these modules are not."""
