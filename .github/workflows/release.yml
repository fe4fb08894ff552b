# Builds the wheels, the source package and the binaries, and keeps them as artifacts. It publishes nothing.
# This workflow has never been run.
name: Release builds

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"

      # First, since on Linux the wheel's container leaves files that only root can change.
      - name: Build the binary
        run: |
          cargo build --release --locked --package stepkeep-cli --target-dir binary
          mkdir dist
          tar -czf "dist/stepkeep-${{ matrix.target }}.tar.gz" LICENSE-APACHE LICENSE-MIT -C binary/release stepkeep

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist

      - name: Try the wheel
        run: |
          pip install dist/*.whl pytest
          stepkeep check examples/python/report.py
          pytest examples/python/test_refund.py

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  source:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist
