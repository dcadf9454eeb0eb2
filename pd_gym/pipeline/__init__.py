"""Generate tasks from an app: mine, craft and audit."""
