"""Imports what the app imports, and what those libraries load only on first use."""

import functools
import importlib
import mimetypes

import argon2

MODULES = """
    PIL.Image PIL.PngImagePlugin anyio._backends._asyncio difflib fastapi fastapi.staticfiles
    fastapi.templating itsdangerous jinja2 linkify_it markdown_it mdit_py_plugins.tasklists nh3
    platformdirs pydantic.v1 pydantic_settings python_multipart sqlalchemy.dialects.sqlite sqlite3
    uvicorn uvicorn.lifespan.off uvicorn.loops.asyncio uvicorn.protocols.http.h11_impl
"""

for name in MODULES.split():
    importlib.import_module(name)
mimetypes.init()
importlib.import_module("linkify_it").LinkifyIt().test("example.com")  # It compiles long patterns.
argon2.PasswordHasher = functools.partial(
    argon2.PasswordHasher, time_cost=1, memory_cost=8, parallelism=1
)
