# pre-commit never passes deleted files, and a label can become wrong through a change to its base
# or to the manifest. So both hooks look at the whole project, once, at every commit.
- id: labelcheck
  name: labelcheck
  description: Report workers and jobs that would run on the wrong hardware.
  entry: labelcheck check --quiet --tracked
  language: python
  pass_filenames: false
  always_run: true
  verbose: true  # or else pre-commit hides warnings, and the count of blind spots
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"

- id: labelcheck-fix
  name: labelcheck fix
  description: Rewrite the labels that can safely be rewritten, and report the rest.
  entry: labelcheck fix --quiet --tracked
  language: python
  pass_filenames: false
  always_run: true
  verbose: true  # or else pre-commit hides warnings, and the count of blind spots
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
