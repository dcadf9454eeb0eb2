"""Serves the app's pages, without the interfaces that only agents use."""

import importlib
import re
import sys
from types import SimpleNamespace

import uvicorn
from fastapi import APIRouter


def nothing(*arguments: object) -> None:
    return None


LEFT_OUT = {
    "heartofgold.api.routes": {"router": APIRouter()},
    "heartofgold.auth.oauth": dict.fromkeys(["Provider", "authorization_server_metadata"], nothing),
    "heartofgold.mcp_server": dict.fromkeys(["build_mcp", "mount_mcp", "oauth_supported"], nothing),
    "mcp.server.auth.provider": {"construct_redirect_uri": nothing},
}


def main() -> None:
    importlib.import_module("libraries")
    sys.modules.update({name: SimpleNamespace(**names) for name, names in LEFT_OUT.items()})

    from heartofgold.app import create_app
    from heartofgold.config import load_settings
    from heartofgold.web.routes import templates

    templates.env.auto_reload = False
    if ago := templates.env.filters.get("ago"):  # Minutes would show how slow the machine is.
        templates.env.filters["ago"] = lambda stamp: re.sub(r"^\d+m$", "now", ago(stamp))
    quiet = {"log_level": "warning", "log_config": None, "access_log": False}
    plain = {"loop": "asyncio", "http": "h11", "ws": "none", "lifespan": "off"}
    uvicorn.run(create_app(load_settings()), port=8000, **quiet, **plain)


if __name__ == "__main__":
    main()
