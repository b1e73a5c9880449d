"""Files and messages for other accounting systems."""
