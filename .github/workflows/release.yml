# Builds the sdist, and the wheels from it, so that a file missing from the sdist fails here.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  distributions:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - run: pipx run cibuildwheel==4.4.0 --output-dir wheelhouse dist/*.tar.gz
      - run: mv wheelhouse/*.whl dist && pipx run twine check --strict dist/*
      - uses: actions/upload-artifact@v6
        with:
          name: distributions
          path: dist/
