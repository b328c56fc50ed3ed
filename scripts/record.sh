#!/bin/bash
# Records the attached card: scripts/record.sh FOLDER
#
# FOLDER gets the layout of workloads/data (times/SET-GPU.csv, profiles/SET/GPU.profile.gz) for the
# set `suite`, and for `library` and `unseen` if python3 has PyTorch, with GPU.toml and GPU.curves.json
# from `calibrate` beside them. A step that fails does not stop the others, but the exit status is then 1.
#
# FORESIGHT  the program [foresight]
# SMS        the partitions to time [16,32,48,64,80,112]
# L2_MIB     the smaller sizes of L2 to time the suite with, such as 45,30 [none]
set -euo pipefail

out=${1:?usage: scripts/record.sh FOLDER}
foresight=${FORESIGHT:-foresight}
status=0

step() {
    local started=$SECONDS
    "$foresight" "$@" >/dev/null || status=1
    echo "$1 took $((SECONDS - started)) s" >&2
}

gpu=$("$foresight" measure copy --size small --format json | sed -n 's/.*"gpu":"\([^"]*\)".*/\1/p')
mkdir -p "$out/times" "$out/profiles/suite"

step measure --size small,full --sms "all,${SMS:-16,32,48,64,80,112}" --out "$out/times/suite-$gpu.csv"
step profile --collector unitsight --out "$out/profiles/suite/$gpu.profile.gz" -- "$foresight" run --size small,full
step profile --collector unitsight --out "$out/profiles/suite/$gpu.32-sms.profile.gz" -- "$foresight" run --size full --sms 32
[[ -z ${L2_MIB:-} ]] || step measure --size full --l2-mib "$L2_MIB" --out "$out/times/suite-l2-$gpu.csv"
step calibrate --out "$out/$gpu.toml" --curves "$out/$gpu.curves.json"

if python3 -c 'import torch' 2>/dev/null; then
    library=$(dirname "$0")/../workloads/library
    for set in library unseen; do
        profile=$out/profiles/$set/$gpu.profile.gz
        mkdir -p "$out/profiles/$set"
        step profile --collector unitsight --out "$profile" -- python3 "$library/measure.py" once "$set"
        python3 "$library/measure.py" times "$set" "$out/$set.json" || status=1
        python3 "$library/to_times.py" "$set" "$gpu" "$out/$set.json" "$profile" >"$out/times/$set-$gpu.csv" || status=1
    done
    step profile --collector unitsight --out "$out/profiles/library/$gpu.32-sms.profile.gz" -- python3 "$library/measure.py" once library 32
fi
exit "$status"
