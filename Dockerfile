# One image for every role. docs/operations.md shows how to add an app.

FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=mcp,otel
WORKDIR /src
COPY . .
RUN python -m venv /opt/turnfleet \
 && /opt/turnfleet/bin/pip install --constraint constraints.txt pip \
 && /opt/turnfleet/bin/pip wheel --no-deps --build-constraint constraints.txt --wheel-dir dist . \
 && /opt/turnfleet/bin/pip install --constraint constraints.txt "$(echo dist/*.whl)[$EXTRAS]"

# arq holds redis-py below 6, and Cluster needs 8. So `jobs` has an environment of its own, which holds only what
# differs, and finds everything else, an app's packages too, in the main one.
RUN python -m venv --without-pip /opt/jobs \
 && echo /opt/turnfleet/lib/*/site-packages > "$(echo /opt/jobs/lib/*/site-packages)/turnfleet.pth" \
 && grep -v '^redis==' constraints.txt > jobs-constraints.txt \
 && /opt/jobs/bin/python -m pip install --constraint jobs-constraints.txt "$(echo dist/*.whl)[jobs]"

FROM python:3.11-slim-bookworm
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bubblewrap ripgrep tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp turnfleet
# The user owns these so that an app's image can run pip. At run time the root file system is read-only.
COPY --from=build --chown=10001:10001 /opt /opt
ENV PATH=/opt/turnfleet/bin:$PATH HOME=/tmp PIP_NO_CACHE_DIR=1
USER 10001:10001
WORKDIR /app
EXPOSE 8000 9464
# Commands and MCP servers leave orphans, which only the first process can reap.
ENTRYPOINT ["tini", "--"]
CMD ["turnfleet", "--help"]
