# From the top of the checkout: docker build -f deploy/Dockerfile -t jobledger:0.2.0 .
FROM python:3.14.8-slim-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY pyproject.toml hatch_build.py README.md ./
COPY schemas schemas
COPY connectors connectors
COPY streams streams
COPY jobledger jobledger
RUN python -m venv /opt/jobledger && /opt/jobledger/bin/pip install --no-cache-dir .

FROM python:3.14.8-slim-trixie
RUN useradd --uid 10001 --user-group --home-dir /var/lib/jobledger --shell /usr/sbin/nologin --no-log-init jobledger \
    && install -d -m 700 -o jobledger -g jobledger /var/lib/jobledger
COPY --from=build /opt/jobledger /opt/jobledger
ENV PATH=/opt/jobledger/bin:$PATH
USER 10001:10001
WORKDIR /var/lib/jobledger
# The config is /etc/jobledger/jobledger.toml.
ENTRYPOINT ["jobledger"]
CMD ["run"]
