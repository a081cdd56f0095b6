# Hands keel a goal, and pushes the branch only if keel proves it.
# Save it as .github/workflows/keel-run.yml, and the action's folder as .github/actions/keel.
# The runner needs keel, claude, gh, jq and your project's toolchain.
name: keel run
on:
  workflow_dispatch:
    inputs:
      goal:
        description: What to do
        required: true
permissions:
  contents: write
jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # The agent's shell could use them.
      # Install keel, the agent's CLI and your project's dependencies here.
      - id: keel
        uses: ./.github/actions/keel
        with:
          command: run
          goal: ${{ inputs.goal }}
          budget: "5"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          KEEL_AUTH: api_key
      - name: Push the proven branch
        if: steps.keel.outputs.branch
        env:
          BRANCH: ${{ steps.keel.outputs.branch }}
          GH_TOKEN: ${{ github.token }}
        run: git -c credential.helper='!gh auth git-credential' push origin "$BRANCH"
