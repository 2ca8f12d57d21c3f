FROM node:24-bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      build-essential ca-certificates curl git jq procps python3 python3-pip python3-venv ripgrep \
 && rm -rf /var/lib/apt/lists/*
