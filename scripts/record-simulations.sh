#!/usr/bin/env bash
# Rewrites workloads/data/simulations with your Accel-Sim and GCoM (docs/simulators.md), and times
# our own models beside them. Simulations are cached, so a stopped run carries on.
#
# Usage: scripts/record-simulations.sh [TRACES]
# TRACES holds launches.csv and traces [workloads/data/traces]. A launch whose trace is not there
# keeps its earlier results.
#
# MODELS                   the models to record [foresight interval gcom accel-sim]
# FORESIGHT_GCOM_REVISION  the commit that your GCoM was built from, since it prints none
set -euo pipefail

traces=$(realpath "${1:-$(dirname "$0")/../workloads/data/traces}")
cd "$(dirname "$0")/.."

# Accel-Sim takes up to minutes a launch, so it gets these, and the other seven GPUs only the first four.
simulated=({nbody,gemm-fp32,barrier,pipe-fp32,stencil-3d,reuse-l2,pipe-fp64,pipe-sfu,small-grid,bank-conflict,divergence,imbalance-ramp,gemm-tensor}/small)
growing=(triad/first-{64,256,1024}-blocks)
ladder=(scan-{copy,hierarchical-tiles,tile-offsets,hierarchical-add,reduce-sums,reduce-scan,chained,lookback,pipelined}/small)

cargo build --release --quiet --package foresight-runners --example record_simulations
record() {
    "${CARGO_TARGET_DIR:-target}/release/examples/record_simulations" "$traces" workloads/data/simulations "$@"
}

for model in ${MODELS:-foresight interval gcom accel-sim}; do
    chosen=()
    targets=(h100 h200 h200:sm_count=16)
    case $model in
    gcom) : "${FORESIGHT_GCOM_REVISION:?give the commit of your GCoM}" ;;
    interval) targets=(h100 h200 {h100,h200}:sm_count={16,32,48,64,80,112}) ;;
    accel-sim)
        chosen=("${simulated[@]}")
        record "$model" h100 "${growing[@]}" "${ladder[@]}"
        ;;
    esac
    for target in "${targets[@]}"; do
        record "$model" "$target" "${chosen[@]}"
    done
    for target in v100 t4 rtx3080 a10 a100 l4 h20; do
        record "$model" "$target" "${simulated[@]:0:4}"
    done
done
