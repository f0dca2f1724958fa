name: omk
description: Run an omk suite, fail on a regression, and keep one comment with its metrics current.

inputs:
  suite:
    description: The suite's file or folder.
    default: omk.yaml
  fail-on:
    description: "`regression`, `any` to demand a gain, or `never`. A run that reaches no verdict always fails."
    default: regression
  cache:
    description: How old an answer may be, if the suite has no `cache` of its own. `false` turns the cache off.
    default: 7d
  without-secrets:
    description: "`skip` or `fail`, where a fork or Dependabot lacks a key that the run needs."
    default: skip
  name:
    description: Tells apart the caches, reports and comments of several suites in one repository.
    default: omk
  token:
    description: For the comment, which needs the permission to write to pull requests. Empty for no comment.
    default: ${{ github.token }}

outputs:
  verdict:
    description: The verdict, or empty if there is none.
    value: ${{ steps.run.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Install omk
      shell: bash
      run: python -m pip install --quiet "${GITHUB_ACTION_PATH}[prices]"

    - name: Fetch the base branch
      shell: bash
      env:
        BASE: ${{ github.base_ref || github.event.repository.default_branch }}
      run: |
        # A checkout has one commit, and a target may have `ref: origin/main`.
        if ! git rev-parse --quiet --verify "refs/remotes/origin/$BASE" >/dev/null; then
          depth=()
          if [ "$(git rev-parse --is-shallow-repository)" = true ]; then depth=(--depth=1); fi
          git fetch --quiet --no-tags "${depth[@]}" origin "+refs/heads/$BASE:refs/remotes/origin/$BASE" ||
            echo "::warning::The base branch could not be fetched, so no target can have it as its ref."
        fi

    - uses: actions/cache/restore@v6
      with:
        path: .omk/cache
        key: omk-${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: omk-${{ inputs.name }}/

    - name: Run
      id: run
      shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        FAIL_ON: ${{ inputs.fail-on }}
        CACHE: ${{ inputs.cache }}
        LABEL: ${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        MAY_SKIP: >-
          ${{ inputs.without-secrets == 'skip' && (github.actor == 'dependabot[bot]' ||
          (github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository)) }}
      run: |
        file=$SUITE
        if [ -d "$file" ]; then file=$file/omk.yaml; fi
        cache=(--set "cache=$CACHE")
        if [ "$CACHE" != false ] && grep -qsE '^ ?"?cache"?:' "$file"; then cache=(); fi
        # The summary quotes outputs, and none of them may pass for a command to the runner.
        pause=$(python -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$pause"
        status=0
        omk run --fail-on "$FAIL_ON" --label "$LABEL" "${cache[@]}" -- "$SUITE" 2>&1 |
          tee "$RUNNER_TEMP/omk.log" || status=$?
        echo "::$pause::"
        no_key='variable .* is not set|api.?key|HTTP 401|KeyError: .*(key|token|secret)'
        if [ "$status" -ge 2 ] && [ "$MAY_SKIP" = true ] && grep -qiE "$no_key" "$RUNNER_TEMP/omk.log"; then
          echo "::warning::omk did not run: GitHub gives this pull request no secrets, and the cache lacks some answers."
          echo "skipped=true" >> "$GITHUB_OUTPUT"
          exit 0
        fi
        if [ "$status" != 2 ]; then
          verdict=$(omk show --json -- "$LABEL" |
            python -c 'import json, sys; print(json.load(sys.stdin)["decision"]["verdict"] or "")')
          echo "verdict=$verdict" >> "$GITHUB_OUTPUT"
          # A suite with no checks only collects outputs, and must not pass for a gate.
          if [ -z "$verdict" ] && [ "$status" = 0 ]; then status=3; fi
        fi
        exit "$status"

    - uses: actions/cache/save@v6
      if: ${{ always() && hashFiles('.omk/cache/answers.db') != '' }}
      with:
        path: .omk/cache
        key: omk-${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}

    - name: Export
      if: ${{ !cancelled() }}
      shell: bash
      env:
        LABEL: ${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        SKIPPED: ${{ steps.run.outputs.skipped }}
      run: |
        out=$RUNNER_TEMP/omk-report
        rm -rf "$out" && mkdir "$out"
        if [ "$SKIPPED" = true ]; then
          printf '### omk: NOT RUN\n\nThis pull request has no secrets, so it was not evaluated.\n' > "$out/comment.md"
        elif omk export --format markdown -o "$out/comment.md" -- "$LABEL" 2>/dev/null; then
          omk export --format html -o "$out/report.html" -- "$LABEL"
          omk export --format junit -o "$out/junit.xml" -- "$LABEL"
          omk export --format run -o "$out/run.omk" -- "$LABEL"
        else
          printf '### omk: NO VERDICT\n\nThe run did not start. See its log.\n' > "$out/comment.md"
        fi
        cat "$out/comment.md" >> "$GITHUB_STEP_SUMMARY"

    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.name }}-report-${{ github.run_attempt }}
        path: ${{ runner.temp }}/omk-report

    - name: Comment
      if: ${{ !cancelled() && inputs.token != '' && github.event.pull_request.head.repo.full_name == github.repository }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        ISSUES: repos/${{ github.repository }}/issues
        NUMBER: ${{ github.event.pull_request.number }}
        MARKER: <!-- omk ${{ inputs.name }} -->
      run: |
        body=$RUNNER_TEMP/omk-comment.md
        { echo "$MARKER"; cat "$RUNNER_TEMP/omk-report/comment.md"; } > "$body"
        ours='.[] | select(.user.type == "Bot" and (.body | startswith(env.MARKER))) | .id'
        post() {
          id=$(gh api --paginate "$ISSUES/$NUMBER/comments" --jq "$ours" | tail -n 1) || return
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$ISSUES/comments/$id" --field "body=@$body"
          else
            gh api --silent "$ISSUES/$NUMBER/comments" --field "body=@$body"
          fi
        }
        post || echo "::warning::No comment was posted. The workflow needs the permission pull-requests: write."
