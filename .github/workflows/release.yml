# A tag such as v1.2.0 makes a draft release. Publishing the draft is left to a person.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          cache: false
      - run: .release/build "$GITHUB_REF_NAME"
      - name: Run the main job from the archive
        working-directory: ${{ runner.temp }}
        run: |
          tar --strip-components 1 -xzf "$GITHUB_WORKSPACE"/.release/dist/*.tar.gz
          ./keel demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: .release/dist/*.tar.gz
          include-hidden-files: true
          if-no-files-found: error
  assemble:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: .release/dist
          merge-multiple: true
      - run: npm install --global --ignore-scripts @anthropic-ai/mcpb@2.1.2
      - run: .release/assemble "$GITHUB_REF_NAME"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "keel $GITHUB_REF_NAME" --notes-file docs/changelog.md .release/dist/*
