# Judges each pull request. Save it as .github/workflows/keel-verdict.yml, and the action's folder as .github/actions/keel.
# Set the repository's variable KEEL_GIT_URL to where keel can be cloned.
name: keel verdict
on: [pull_request, merge_group]
permissions:
  actions: read # To upload SARIF in a private repository.
  contents: read
  security-events: write
jobs:
  verdict:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false # The change's tests could use them.
      - name: Install keel
        env:
          URL: ${{ vars.KEEL_GIT_URL }}
        run: |
          git clone --depth 1 "$URL" "$RUNNER_TEMP/keel"
          GOTOOLCHAIN=auto go -C "$RUNNER_TEMP/keel" build -o "$RUNNER_TEMP/bin/keel" ./cmd/keel
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      # Install your project's dependencies here. Name the variables that its tests need in KEEL_PASS_ENV.
      - id: keel
        uses: ./.github/actions/keel
      - if: ${{ !cancelled() && steps.keel.outputs.junit }}
        uses: actions/upload-artifact@v4
        with:
          name: keel-junit
          path: ${{ steps.keel.outputs.junit }}
      # This needs code scanning, which a private repository may lack.
      - if: ${{ !cancelled() && steps.keel.outputs.sarif && github.event_name == 'pull_request' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.keel.outputs.sarif }}
          category: keel
