"""Pictures, the plain-words summary and the HTML page."""
