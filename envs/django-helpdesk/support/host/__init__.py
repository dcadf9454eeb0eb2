"""The Django project that hosts the helpdesk app."""
