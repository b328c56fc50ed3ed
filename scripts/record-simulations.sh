#!/usr/bin/env bash
# Rewrites workloads/data/simulations and workloads/data/sampling with your Accel-Sim and GCoM
# (docs/simulators.md), and times our own models beside them. Simulations are cached, so a stopped
# run carries on.
#
# Usage: scripts/record-simulations.sh
#
# MODELS                   the models to record [foresight interval gcom accel-sim]
# FORESIGHT_GCOM_REVISION  the commit that your GCoM was built from, since it prints none
set -euo pipefail
cd "$(dirname "$0")/.."

core=(hecbench pytorch polybench rodinia sdk)
# Accel-Sim takes minutes for a whole launch, so of our own kernels it gets only the scan ladder.
ladder=(suite/scan-{copy,hierarchical-tiles,tile-offsets,hierarchical-add,reduce-sums,reduce-scan,chained,lookback,pipelined})
# The H20 has no time of a traced launch. One shape of each operator lets `--reference` reach it.
h20=(pytorch/{{add,div,gelu,mulu,relu,tanh}-16384x2560,ln-16384x1600,pow-32768x2048,softmax-20480x1024})
# The sizes of micro/triad show how a model's cost grows.
growing=(micro/triad/first-{64,256,1024}-blocks)
check_warps=1024

cargo build --release --quiet --package foresight-runners --example record_simulations
recorder=${CARGO_TARGET_DIR:-target}/release/examples/record_simulations
traces=$(mktemp -d)
trap 'rm -r "$traces"' EXIT
ln -s "$PWD"/workloads/data/traces/* "$PWD"/workloads/traces/*.xz "$traces"

record() {
    "$recorder" "$traces" workloads/data/simulations "$model" "$@"
}

check_sampling() {
    "$recorder" workloads/traces/sampling workloads/data/sampling/whole "$model" "$@"
    SAMPLE_WARPS=$check_warps "$recorder" workloads/traces/sampling workloads/data/sampling/sampled "$model" "$@"
}

for model in ${MODELS:-foresight interval gcom accel-sim}; do
    [[ $model != gcom ]] || : "${FORESIGHT_GCOM_REVISION:?give the commit of your GCoM}"
    rm -rf workloads/data/{simulations,sampling/whole,sampling/sampled}/"$model"
    if [[ $model == accel-sim ]]; then
        record cards "${core[@]}"
        record h100 "${ladder[@]}"
    else
        record cards
    fi
    record h100 "${growing[@]}"
    record h20 "${h20[@]}"
    case $model in
    interval)
        record partitions
        for gpu in v100 t4 rtx3080 a100 l4 h100; do check_sampling "$gpu"; done
        ;;
    gcom | accel-sim)
        check_sampling t4
        check_sampling v100
        ;;
    esac
done
