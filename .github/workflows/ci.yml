name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      - name: Let bubblewrap make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Use the runner's Chrome as Chromium
        run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - name: Run every check
        # Some tests need root. Those that need data from outside the repository are skipped.
        run: |
          git config --global --add safe.directory "$PWD"
          sudo env "PATH=$PATH" "HOME=$HOME" VOLERY_REQUIRE_PARTS=0 .ci/run
