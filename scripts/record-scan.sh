#!/bin/bash
# Checks the scan ladder on the attached card, and times it beside CUB: scripts/record-scan.sh GPU FOLDER
#
# GPU is the card's name in the catalog. FOLDER/GPU.csv gets the times, as workloads/data/scan has
# them. It needs nvcc and a card of compute capability 9.0, and takes about a minute.
#
# SANITIZERS  the tools of compute-sanitizer to check under [memcheck racecheck synccheck initcheck]
set -euo pipefail

usage="usage: scripts/record-scan.sh GPU FOLDER"
gpu=${1:?$usage}
out=${2:?$usage}
root=$(dirname "$0")/..
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT

# Waits for every background job, and fails if one did.
finish() { for job in "$@"; do wait "$job"; done; }

jobs=()
for program in check bench; do
    nvcc -O3 -std=c++17 -arch=sm_90 -Xcompiler -fopenmp -I "$root/workloads/data/suite" \
        "$root/scripts/scan/$program.cu" -o "$build/$program" &
    jobs+=($!)
done
finish "${jobs[@]}"

"$build/check" &
jobs=($!)
for tool in ${SANITIZERS-memcheck racecheck synccheck initcheck}; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 "$build/check" --small &
    jobs+=($!)
done
finish "${jobs[@]}"

"$build/bench" "$gpu" >"$build/times.csv"
mkdir -p "$out"
mv "$build/times.csv" "$out/$gpu.csv"
