"""The repair and rebuild families, whose tools drive a browser."""
