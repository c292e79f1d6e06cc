name: labelcheck
description: Catch work that is routed to the wrong hardware, before the merge.

inputs:
  root:
    description: The project's root. By default, the nearest folder with a configuration or .git.
    default: ""
  config:
    description: The configuration file, if it is not in the root.
    default: ""
  manifest:
    description: The manifest, if it is not the project's one workers.tsv.
    default: ""
  baseline:
    description: A baseline file. Only the findings that it lacks are reported.
    default: ""
  images:
    description: >-
      Built images to judge by, one on each line: an archive, an OCI layout, or the name of an
      image in the runner's Docker. It cannot be combined with `base`.
    default: ""
  fail-on:
    description: The least severity that fails the step. By default the configuration's, or error.
    default: ""
  format:
    description: github, text, json, sarif or gitlab.
    default: github
  output:
    description: A file for the report, in place of the log.
    default: ""
  python:
    description: The Python for its private environment. If it is older than 3.11, another is fetched.
    default: python3
  base:
    description: A revision, such as the pull request's base. With it, `diff` runs in place of `check`.
    default: ""

runs:
  using: composite
  steps:
    - name: Look for Python 3.11 or later
      id: look
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        is_fit='import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
        for python in "$PYTHON" python3.{14,13,12,11}; do
          if "$python" -I -c "$is_fit" 2>/dev/null; then
            echo "python=$python" >>"$GITHUB_OUTPUT"
            break
          fi
        done

    - name: Fetch Python
      id: fetch
      if: steps.look.outputs.python == ''
      uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
      with:
        python-version: "3.13"
        update-environment: false # the job's own steps keep their Python

    - name: Install labelcheck
      shell: bash
      env:
        PYTHON: ${{ steps.look.outputs.python || steps.fetch.outputs.python-path }}
      # -I keeps the checked project's own modules off Python's path.
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/labelcheck"
        "$RUNNER_TEMP/labelcheck/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    - name: Run labelcheck
      shell: bash
      env:
        ROOT: ${{ inputs.root }}
        CONFIG: ${{ inputs.config }}
        MANIFEST: ${{ inputs.manifest }}
        BASELINE: ${{ inputs.baseline }}
        IMAGES: ${{ inputs.images }}
        FAIL_ON: ${{ inputs.fail-on }}
        FORMAT: ${{ inputs.format }}
        OUTPUT: ${{ inputs.output }}
        BASE: ${{ inputs.base }}
      run: |
        # In a container job another user owns the workspace, and git would refuse to read it.
        settings=${GIT_CONFIG_COUNT:-0}
        export "GIT_CONFIG_KEY_$settings=safe.directory" "GIT_CONFIG_VALUE_$settings=$PWD"
        export GIT_CONFIG_COUNT=$((settings + 1))
        command=(check ${OUTPUT:+"--output=$OUTPUT"})
        if [ -n "$BASE" ]; then
          command=(diff)
          if [ -s "$OUTPUT" ]; then set -o noclobber; fi
          if [ -n "$OUTPUT" ]; then exec >"$OUTPUT"; fi
        fi
        names=()
        while read -r image; do
          if [ -f "$image" ] || [ -f "${image%%:*}" ] || [ -f "${image%%:*}/oci-layout" ]; then
            command+=("--images=$image")
          elif [ -n "$image" ]; then
            names+=("$image")
          fi
        done <<<"$IMAGES"
        if [ -n "$BASE" ] && [ -n "$IMAGES" ]; then
          echo "::error::The inputs base and images cannot be combined; use two steps." >&2
          exit 2
        fi
        if [ ${#names[@]} -gt 0 ]; then
          exec < <(docker save -- "${names[@]}")
          command+=(--images=-)
        fi
        "$RUNNER_TEMP/labelcheck/bin/labelcheck" "${command[@]}" "--format=$FORMAT" \
          ${FAIL_ON:+"--fail-on=$FAIL_ON"} ${ROOT:+"--root=$ROOT"} ${CONFIG:+"--config=$CONFIG"} \
          ${MANIFEST:+"--manifest=$MANIFEST"} ${BASELINE:+"--baseline=$BASELINE"} ${BASE:+-- "$BASE"}
