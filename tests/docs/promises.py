"""What the guides promise about their answers. Each check runs in its page's folder, after the page."""

PROMISES = {}
