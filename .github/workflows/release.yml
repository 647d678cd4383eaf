name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: "buildpack-deps:22.04" }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, container: "buildpack-deps:22.04" }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    # The binary needs a glibc as new as its builder's, so Linux is built on Ubuntu 22.04's 2.35.
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - if: matrix.container
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
        shell: bash
      - run: bash .ci/archive
        shell: bash
      - uses: actions/upload-artifact@v7
        with:
          name: archive-${{ matrix.target }}
          path: target/archives/
          if-no-files-found: error
      - if: matrix.container
        run: bash .ci/image-root target/release/mandaitor
      - if: matrix.container
        uses: actions/upload-artifact@v7
        with:
          name: image-${{ matrix.target }}
          path: target/image/
          if-no-files-found: error

  image:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: image-*
          path: target/image
          merge-multiple: true
      # The OCI format has no place for the health check.
      - run: buildah build --format docker --platform linux/amd64,linux/arm64 --manifest mandaitor --file Containerfile target/image
      - run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<< "$TOKEN"
          buildah manifest push --all --format v2s2 mandaitor "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
        env:
          TOKEN: ${{ github.token }}

  release:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: archive-*
          path: archives
          merge-multiple: true
      - run: sha256sum --check ./*.sha256
        working-directory: archives
      - run: gh release create "$GITHUB_REF_NAME" archives/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
