#!/usr/bin/env bash
# A tour: a two-replica PyTorch job, then a fine-tune and its evaluation. `make demo` runs it in a home of its own.
set -euo pipefail
cd "$(dirname "$0")/.."

step() { printf '\n== %s\n' "$*"; }

step "The engine's environment (built once; its torch also serves the PyTorch example)"
engine_python=$(trainshed engine install)
echo "$engine_python"

# A tour that breaks off leaves no server behind. One that ends leaves it, for the console.
trainshed server status >/dev/null || trap 'trainshed server stop >/dev/null 2>&1' EXIT
SECONDS=0

step "Two PyTorch replicas learn the text of the Python language reference"
# Half a CPU each, so that it also fits a machine with one.
PATH="$(dirname "$engine_python"):$PATH" trainshed run -f examples/pytorch_ddp/job.yaml --cpu 0.5

step "Two small datasets of help-desk tickets (model-written and model-labelled)"
for name in tickets tickets-test; do
    trainshed dataset add "$name" "examples/finetune/$name.csv" --map prompt=text --map response=category
done

step "Fine-tune SmolLM2-135M-Instruct, then measure its accuracy on held-out tickets, before and after"
trainshed run -f examples/finetune/job.yaml

step "Done in $((SECONDS / 60))m $((SECONDS % 60))s. Where to look next"
cat <<NEXT
  source .venv/bin/activate${TRAINSHED_HOME:+ && export TRAINSHED_HOME=$(printf %q "$TRAINSHED_HOME")}
  trainshed job list
  trainshed job metrics JOB     # loss tables and a curve
  trainshed job report JOB      # the fine-tune's accuracy again; --html FILE saves it as a page
  trainshed job confusion JOB   # which categories its last checkpoint mixes up
  trainshed job info JOB        # where its files are
  README.md, and docs/quick-start.md for your own first job
  trainshed ui                  # a new link to the console
  trainshed server stop         # when you are done
NEXT

step "The console"
trap - EXIT
trainshed ui 2>&1 | tac  # the link last; into a pipe, it is printed and not opened
