# Judges each pull request. Save it as .github/workflows/keel-verdict.yml, and the action's folder as .github/actions/keel.
# The runner needs keel, jq and your project's toolchain.
name: keel verdict
on: [pull_request, merge_group]
permissions:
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
      # Install keel and your project's dependencies here.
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
