# The agent's container. It holds nothing of the task.
FROM python:3.12-slim-bookworm
COPY gym.py /usr/local/bin/gym
RUN chmod 755 /usr/local/bin/gym
