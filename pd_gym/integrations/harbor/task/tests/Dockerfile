# The verifier's container. It starts after the agent's has stopped.
FROM python:3.12-slim-bookworm
COPY test.sh reward.py /tests/
