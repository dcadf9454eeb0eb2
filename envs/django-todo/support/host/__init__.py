"""The Django project that hosts the todo app."""
