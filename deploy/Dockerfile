# From the top of the repository: docker build --file deploy/Dockerfile --tag toolmux .

FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /built

FROM astral/uv:0.13 AS uv

FROM node:24-trixie-slim
# Debian drops superseded versions from its mirrors, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o node -g node -m 700 /config /config/toolmux /state /cache
COPY --from=uv /uv /uvx /usr/local/bin/
COPY --from=build /built/bin/toolmux /usr/local/bin/

# The base image's `node`, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/node
ENV XDG_CONFIG_HOME=/config \
    XDG_STATE_HOME=/state \
    XDG_CACHE_HOME=/cache \
    NPM_CONFIG_CACHE=/cache/npm \
    TOOLMUX_LISTEN=0.0.0.0:8665
VOLUME ["/config", "/state", "/cache"]
EXPOSE 8665
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8665/healthz"]

# Process 1 inherits the servers' orphans, and tini reaps them.
ENTRYPOINT ["tini", "--", "toolmux"]
CMD ["serve", "--no-project"]
