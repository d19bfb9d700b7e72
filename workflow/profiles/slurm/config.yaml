# Memory, time and threads come from the rules. Add your account or partition after --, as in:
#   --default-resources slurm_account=lab slurm_partition=short
executor: slurm
jobs: 200
scheduler: greedy
keep-going: true
latency-wait: 60
slurm-init-seconds-before-status-checks: 10
