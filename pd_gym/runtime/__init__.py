"""Install an app, start an instance of it, and connect a browser to that instance."""
