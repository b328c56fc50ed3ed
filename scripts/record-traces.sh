#!/usr/bin/env bash
# Traces the launches of a table on the attached card, with your tracer (docs/simulators.md).
#
# Usage: scripts/record-traces.sh FOLDER [TABLE]
# TABLE is like workloads/data/traces/launches.csv, which is the default: `launch` is the launch's number in
# its program, or empty for the program's profiler range, and an empty `sample_warps` is the whole launch.
# FOLDER gets the traces and their table. A launch that fails does not stop the others, but the exit status is then 1.
#
# FORESIGHT  the program [foresight]
# JOBS       the programs that run at once [1]
set -euo pipefail

out=${1:?usage: scripts/record-traces.sh FOLDER [TABLE]}
table=${2:-$(dirname "$0")/../workloads/data/traces/launches.csv}
foresight=${FORESIGHT:-foresight}
card=$(nvidia-smi --query-gpu=name --format=csv,noheader --id=0)

record() {
    local set workload kernel size launch warps file folder rows traced instructions collection_ns
    IFS=, read -r _ set workload kernel size launch warps _ _ _ file <<<"$1"
    [[ ! -f $out/$file ]] || return 0
    local chosen=(--profiler-range)
    [[ -z $launch ]] || chosen=(--launches "$launch")
    [[ -z $warps ]] || chosen+=(--sample "$warps")
    folder=$(mktemp -d -p "$out")
    # The tracer ends the program after the chosen launch.
    rows=$(TERMINATE_UPON_LIMIT=1 "$foresight" trace --format csv --out "$folder" "${chosen[@]}" -- \
        "$foresight" run "$set/$workload" --size "$size") || return 1
    IFS=, read -r _ instructions collection_ns traced _ <<<"${rows##*$'\n'}"
    # Programs that share the card delay one another.
    [[ ${JOBS:-1} == 1 ]] || collection_ns=
    xz --decompress <"$folder/$traced" | xz -6e >"$out/$file"
    rm -r "$folder"
    echo "2,$set,$workload,$kernel,$size,$launch,$warps,$instructions,$collection_ns,$card,$file" >>"$out/launches.csv"
}

mkdir -p "$out"
[[ -f $out/launches.csv ]] || head -n 1 "$table" >"$out/launches.csv"
export -f record
export out foresight card
# The set `micro` has no manifest.
# shellcheck disable=SC2016
tail -n +2 "$table" | grep -v '^[^,]*,micro,' | xargs -d '\n' -n 1 -P "${JOBS:-1}" bash -c 'set -o pipefail; record "$1"' _ || exit 1
