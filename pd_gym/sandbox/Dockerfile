# The image of the docker sandbox. pd_gym builds it on first use, once for each Python version.
ARG PYTHON
FROM node:22-bookworm-slim AS node

# This base has bash, grep and the libraries that Node needs.
FROM python:${PYTHON}-slim-bookworm
ARG PASSWD
ARG GROUP
COPY --from=node /usr/local/bin/node /usr/local/bin/node
RUN ln -s runtime/node_modules /node_modules \
    && echo "$PASSWD" >> /etc/passwd \
    && echo "$GROUP" >> /etc/group \
    && python3 -m compileall -q -x '/(test|site-packages|lib2to3)/' \
        "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"
