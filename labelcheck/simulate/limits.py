"""What a simulation refuses. The scenario schemas bound each single number."""

TASKS = 300_000  # or requests, in one run
RETRIES = 500_000  # of requests that ran out of memory, in one run
NEEDS = 3_000_000  # links between jobs, in one run
TASKS_IN_ALL = 20_000_000  # over every seed and every variant of a comparison
NEEDS_FROM_WORKFLOWS = 300_000  # each is a name in the scenario's text
SCENARIOS = 8  # of one comparison
SEEDS = 1000
SIDES = 64  # of one sweep
WORK_PAIRS = 1_000_000  # of two revisions' tasks, that are compared to find the same work
MACHINES = 4096
YAML_NODES = 2_500_000
SUGGESTED_NAMES = 5000  # that a misspelt job's name is compared with

# As in the schemas, for values that come from elsewhere than a scenario file.
NAME_CHARS = 200
NUMBER = 1e10
SLOTS = 1024  # of one machine
GPUS = 256
