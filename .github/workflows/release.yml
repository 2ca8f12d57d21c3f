name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  package:
    strategy:
      matrix:
        # The packages need a libc as new as the builder's.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: packaging/build
      - name: Install the package, and run the demo outside the checkout
        run: |
          sudo apt-get update
          sudo apt-get install -y ./dist/*.deb
          cd "$RUNNER_TEMP"
          test "$(volery --version)" = "volery ${GITHUB_REF_NAME#v}"
          volery demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/volery*

  publish:
    needs: [check, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish, with this version's part of the changelog
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { inside = $2 == version; next } inside' CHANGELOG.md >notes.md
          (cd dist && sha256sum volery* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file notes.md
