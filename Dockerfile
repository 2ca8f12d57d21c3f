# `volery serve` in a container. docs/guides/install.md says how to run it.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
# A package that packaging/build has made, such as dist/volery_0.2.0_amd64.deb. Without, one is built.
ARG DEB=
WORKDIR /source
COPY . .
RUN if [ -z "$DEB" ]; then \
        apt-get update && apt-get install -y --no-install-recommends dpkg-dev python3 && \
        packaging/build --quick --out /built && DEB=$(ls /built/*.deb); \
    fi && dpkg-deb --extract "$DEB" /package

FROM ${BASE_IMAGE}
RUN apt-get update && \
    apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git tini tmux && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --create-home --uid 1000 volery && \
    install -d -o volery -g volery -m 700 /state && \
    install -d -o volery -g volery /projects
COPY --from=build /package/usr /usr
USER 1000:1000
ENV VOLERY_HOME=/state LANG=C.UTF-8
VOLUME /state
WORKDIR /projects
EXPOSE 39400
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:39400/health"]
# tini reaps what panes and background hosts leave, and passes SIGTERM on.
ENTRYPOINT ["tini", "--", "volery"]
CMD ["serve", "--host", "0.0.0.0", "--port", "39400"]
