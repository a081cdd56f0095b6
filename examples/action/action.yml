name: keel
description: Judge a change with keel verdict, or have an agent do a job with keel run, and report the proof.
inputs:
  command:
    description: verdict or run.
    default: verdict
  base:
    description: For verdict, what the change is to be merged into. The checkout needs its history.
    # Not the event's base.sha: the merge that is checked out may hold later commits of the base, which would count as the change.
    default: ${{ github.base_ref && format('origin/{0}', github.base_ref) || github.event.merge_group.base_sha || github.event.before }}
  goal:
    description: For run, what to do.
    default: ""
  budget:
    description: For run, the most to spend, in USD.
    default: "5"
  args:
    description: More arguments for the command, one on each line, as in --check=make test. No shell reads them.
    default: ""
  working-directory:
    description: The repository's folder.
    default: .
outputs:
  result:
    description: pass, warn or block; or done, unproven, failed, cancelled or waiting; or error.
    value: ${{ steps.keel.outputs.result }}
  branch:
    description: For run, the branch, only if keel proved it.
    value: ${{ steps.keel.outputs.branch }}
  json:
    description: The path of the command's result as JSON.
    value: ${{ steps.keel.outputs.json }}
  junit:
    description: The path of the result as JUnit XML.
    value: ${{ steps.keel.outputs.junit }}
  sarif:
    description: The path of the result as SARIF.
    value: ${{ steps.keel.outputs.sarif }}
runs:
  using: composite
  steps:
    - id: keel
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env: # Variables, so that no input is ever read as shell.
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_GOAL: ${{ inputs.goal }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_ARGS: ${{ inputs.args }}
      run: exec bash "$GITHUB_ACTION_PATH/keel.sh"
