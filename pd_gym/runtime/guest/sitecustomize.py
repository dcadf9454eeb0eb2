"""The startup hook of every Python process in a sandbox."""

import site

import app_bytecode
import app_determinism

site.addsitedir("/runtime/site")
app_determinism.install_hooks()
app_bytecode.install_hook()
