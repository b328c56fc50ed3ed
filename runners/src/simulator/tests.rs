use std::fs;

use foresight_models::counters::Counter;
use foresight_models::gpu::{Clocks, Setting, catalog};
use foresight_models::model::{Evidence, Refusal};

use super::machine::Machine;
use super::*;

/// What a run of Accel-Sim 1 prints, less its statistics.
const ACCEL_SIM_LOG: &str = "Accel-Sim [build accelsim-commit-a]
*** GPGPU-Sim Simulator Version 4.2.0  [build gpgpu-sim_git-commit-b] ***
-gpgpu_kernel_launch_latency                    0 # Kernel launch latency in cycles
-gpgpu_clock_domains 2000:2500.0:2500.0:3000.0 # Clock Domain Frequencies in MhZ
gpu_sim_cycle = 10000
GPGPU-Sim: *** exit detected ***
";

/// Notes what it was given beside itself, and refuses Hopper with status 0 as Accel-Sim 1 does.
const ACCEL_SIM: &str = r#"here=$(dirname "$0"); echo run >> "$here/runs"
cp "$(cat kernelslist.g)" "$here/seen"
if grep -q 'binary version = 90' "$here/seen"; then echo 'unsupported binary version: 90'; exit 0; fi
cat "$here/output""#;

fn trace(binary_version: u32, opcode: &str) -> Trace {
    let text = format!(
        "-kernel name = k\n-grid dim = (1,1,1)\n-block dim = (32,1,1)\n-shmem = 80000\n-nregs = 8
-binary version = {binary_version}\n-accelsim tracer version = 5\n#traces\n#BEGIN_TB
thread block = 0,0,0\nwarp = 0\ninsts = 2\n0000 00000003 0 {opcode} 1 R2 4 1 0x100 4 0
0010 ffffffff 0 EXIT 0 0 0\n#END_TB\n"
    );
    Trace::from_bytes("k.traceg", text.into_bytes())
}

struct Fake {
    folder: Scratch,
    simulator: Simulator,
}

impl Fake {
    fn new(tool: Tool, script: &str, output: &str) -> Self {
        let folder = Scratch::new("a $(b) c").unwrap();
        let program = folder.join("tool");
        fs::write(folder.join("output"), output).unwrap();
        // Written by a child: a file that we hold open while another test forks cannot be run.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        let job = Job::new("sh").args(["-c", write]).arg(&program).arg(script);
        job.succeed().unwrap();
        let options = Options {
            path: Some(program),
            cache: Some(folder.join("cache")),
            ..Options::default()
        };
        let simulator = Simulator::find(tool, options).unwrap();
        Self { folder, simulator }
    }

    fn accel_sim(output: &str) -> Self {
        Self::new(Tool::AccelSim, ACCEL_SIM, output)
    }

    fn simulate(&self, trace: &Trace, gpu: &str) -> Result<Simulation, SimulatorError> {
        let gpu = catalog::get(gpu).unwrap();
        (self.simulator.load(trace)?).simulate(&Target::new(gpu, Clocks::Boost))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap()
    }
}

#[test]
fn a_time_is_the_cycles_at_the_simulated_clock_and_the_start_up() {
    let fake = Fake::accel_sim(ACCEL_SIM_LOG);
    let simulation = fake.simulate(&trace(80, "STG.E"), "a100").unwrap();
    let start_up_ns = catalog::get("a100").unwrap().parameters.launch_overhead_ns;
    assert_eq!(simulation.time_ns, 5000.0 + start_up_ns);
    assert_eq!(simulation.build, "accelsim-commit-a gpgpu-sim_git-commit-b");
    assert_eq!(simulation.adaptation, None);
    assert_eq!(fs::read_to_string(simulation.log).unwrap(), ACCEL_SIM_LOG);
}

#[test]
fn no_start_up_is_added_to_cycles_that_hold_one() {
    let fake = Fake::accel_sim(&ACCEL_SIM_LOG.replace("   0 #", "5000 #"));
    let simulation = fake.simulate(&trace(80, "STG.E"), "a100").unwrap();
    assert_eq!(simulation.time_ns, 5000.0);
}

#[test]
fn a_refused_hopper_trace_is_adapted_and_labelled() {
    let fake = Fake::accel_sim(ACCEL_SIM_LOG);
    let simulation = fake.simulate(&trace(90, "REDG.E.ADD"), "h100").unwrap();
    assert!(simulation.adaptation.unwrap().contains("Ampere"));
    let seen = fake.read("seen");
    assert!(seen.contains("binary version = 86"), "{seen}");
    assert!(seen.contains("03 0 RED.E.ADD 1 R2 4 1 0x100 4"), "{seen}");
}

#[test]
fn an_instruction_with_no_older_counterpart_is_refused() {
    let fake = Fake::accel_sim(ACCEL_SIM_LOG);
    let error = fake.simulate(&trace(90, "UTMALDG.2D"), "h100").unwrap_err();
    assert!(matches!(error, SimulatorError::Unsupported(why) if why.contains("UTMALDG")));
}

#[test]
fn a_zstd_trace_reaches_accel_sim_untouched() {
    let bytes = [0x28, 0xb5, 0x2f, 0xfd, 1, 2, 3];
    let fake = Fake::accel_sim(ACCEL_SIM_LOG);
    let trace = Trace::from_bytes("k.tracez", bytes.to_vec());
    assert_eq!(fake.simulate(&trace, "h100").unwrap().adaptation, None);
    assert_eq!(fs::read(fake.folder.join("seen")).unwrap(), bytes);
}

#[test]
fn a_result_is_reused_only_for_the_same_trace_and_configuration() {
    let fake = Fake::accel_sim(ACCEL_SIM_LOG);
    let cached = |opcode, gpu| fake.simulate(&trace(80, opcode), gpu).unwrap().cached;
    assert!(!cached("STG.E", "a100"));
    assert!(cached("STG.E", "a100"));
    assert!(!cached("LDG.E", "a100"));
    assert!(!cached("STG.E", "h100"));
    assert_eq!(fake.read("runs").lines().count(), 3);
}

#[test]
fn a_version_1_cache_entry_is_read() {
    let entry = include_str!("../../tests/fixtures/simulation-v1.json");
    let run: Run = serde_json::from_str(entry).unwrap();
    assert_eq!(run.adapted_to, Some(adapt::Generation::Ampere));
    assert_eq!(run.clock_mhz, 1980.0);
}

#[test]
fn status_zero_without_a_result_is_a_failure_that_is_logged_and_not_cached() {
    let fake = Fake::accel_sim("out of memory\n");
    let error = fake.simulate(&trace(80, "STG.E"), "a100").unwrap_err();
    let error = error.to_string();
    let (problem, log) = error.split_once("; see ").unwrap();
    assert!(problem.ends_with("out of memory"), "{error}");
    assert_eq!(fs::read_to_string(log).unwrap(), "out of memory\n");
    fs::write(fake.folder.join("output"), ACCEL_SIM_LOG).unwrap();
    assert!(!fake.simulate(&trace(80, "STG.E"), "a100").unwrap().cached);
}

#[test]
fn only_a_closed_log_with_one_whole_kernel_is_a_result() {
    assert!(accel_sim::parse(ACCEL_SIM_LOG).is_some());
    for (good, bad) in [
        ("exit detected", ""),
        ("gpu_sim_cycle = 10000", ""),
        ("10000", "10000\ngpu_sim_cycle = 5"),
        (
            "10000",
            "10000\n** break due to reaching the maximum cycles",
        ),
    ] {
        assert_eq!(accel_sim::parse(&ACCEL_SIM_LOG.replace(good, bad)), None);
    }
}

#[test]
fn a_simulator_that_hangs_is_ended_at_the_limit() {
    let mut fake = Fake::new(Tool::AccelSim, "sleep 600", "");
    fake.simulator.options.time_limit = Some(Duration::from_millis(200));
    let error = fake.simulate(&trace(80, "STG.E"), "a100").unwrap_err();
    assert!(error.to_string().contains("time limit of 0.2 s"), "{error}");
}

#[test]
fn a_faulty_trace_or_a_block_that_cannot_fit_starts_no_simulator() {
    let fake = Fake::accel_sim(ACCEL_SIM_LOG);
    let faulty = trace(80, "STG.E and more");
    let refusal = fake.simulator.prepare(&Evidence::from_trace(&faulty)).err();
    assert!(
        matches!(refusal, Some(Refusal::BadInput(why)) if why.starts_with("k.traceg, line 13"))
    );
    let error = fake.simulate(&trace(80, "STG.E"), "t4").unwrap_err();
    assert!(error.to_string().contains("shared_kib_per_sm"), "{error}");
    assert!(!fake.folder.join("runs").exists());
}

#[test]
fn gcom_gets_a_gzipped_turing_trace_and_a_representative_warp() {
    let script = r#"here=$(dirname "$0"); gzip -dc kernel-1.traceg.gz > "$here/seen"
test -s rep_warp_out.bin && cat "$here/output""#;
    let output = "K1 Result\t,numThreadInst\t,numCycle\t,cpi\nValue\t,34\t,1.5e+03\t,2\n";
    let fake = Fake::new(Tool::Gcom, script, output);
    let simulation = fake.simulate(&trace(90, "LDGSTS.E"), "h100").unwrap();
    assert_eq!(simulation.cycles, 1500.0);
    assert!(simulation.adaptation.unwrap().contains("Turing"));
    let seen = fake.read("seen");
    assert!(seen.contains("binary version = 75") && seen.contains(" LDG.E "));
}

#[test]
fn gcoms_totals_over_no_kernel_are_no_result() {
    let totals = "Total Result\t,numThreadInst\t,numCycle\nValue\t,0\t,7\n";
    let kernel = totals.replace("Total", "K1");
    assert_eq!(gcom::parse(totals), None);
    assert_eq!(gcom::parse(&kernel), Some(7.0));
    assert_eq!(gcom::parse(&kernel.replace('7', "-nan")), None);
}

#[test]
fn accel_sims_configuration_has_each_gpus_bandwidths_and_l2_capacity() {
    let backend = accel_sim::AccelSim::new(PathBuf::new());
    for gpu in catalog::all() {
        let gpu = gpu.with(&[Setting::new("sm_count", 24)]).unwrap();
        let text = backend
            .configure(&Machine::new(&Target::new(&gpu, Clocks::Boost), None))
            .text;
        let field = |option: &str, place: usize| -> f64 {
            let value = text.lines().find_map(|line| line.strip_prefix(option));
            let field = value.unwrap().split([':', ',']).nth(place);
            field.unwrap().parse().unwrap()
        };
        let channels = field("-gpgpu_n_mem ", 0);
        let gbps = |domain| field("-gpgpu_clock_domains ", domain) * channels * 32.0 / 1e3;
        let slice_bytes: f64 = (1..=3).map(|i| field("-gpgpu_cache:dl2 ", i)).product();
        let p = gpu.parameters;
        for (simulated, real) in [
            (field("-gpgpu_n_clusters ", 0), 24.0),
            (gbps(3), p.dram_gbps * (p.dram_efficiency / 0.93).min(1.0)),
            (2.0 * gbps(2), p.l2_gbps),
            (2.0 * channels * slice_bytes / 1048576.0, p.l2_mib),
        ] {
            let error = (simulated / real - 1.0).abs();
            assert!(error < 0.035, "{}: {simulated} for {real}", gpu.name);
        }
    }
}

#[test]
fn accel_sim_has_a_unit_for_wgmma_where_the_code_can_have_it() {
    let backend = accel_sim::AccelSim::new(PathBuf::new());
    let configuration = |gpu, code| {
        let target = Target::new(catalog::get(gpu).unwrap(), Clocks::Boost);
        backend.configure(&Machine::new(&target, Some(code))).text
    };
    assert!(configuration("h200", 90).contains("-specialized_unit_5 1,4,128,4,4,GMMA"));
    assert!(configuration("a100", 90).contains("_spec_op_5 256,64"));
    assert!(!configuration("h200", 86).contains("specialized_unit_5"));
}

#[test]
fn accel_sims_counters_are_read_and_one_that_it_did_not_count_is_unknown() {
    let statistics =
        "gpu_occupancy = -nan% \n\tL1D_total_cache_accesses = 200\n\tL1D_total_cache_misses = 50
gpgpu_n_tot_w_icount = 432\ntotal dram reads = 7\ntotal dram writes = 3\n";
    let fake = Fake::accel_sim(&format!("{statistics}{ACCEL_SIM_LOG}"));
    let counters = fake.simulate(&trace(80, "STG.E"), "a100").unwrap().counters;
    let cycles = 2.0 * (5000.0 + catalog::get("a100").unwrap().parameters.launch_overhead_ns);
    let expected = [
        Some(75.0),
        None,
        Some(320.0),
        Some(432.0),
        Some(4.0 / cycles),
        None,
    ];
    assert_eq!(Counter::ALL.map(|counter| counters.get(counter)), expected);
}

#[test]
fn a_sample_is_simulated_twice_on_a_part_of_the_gpu_and_labelled() {
    let block = |place| {
        format!(
            "#BEGIN_TB\nthread block = {place},0,0\nwarp = 0\ninsts = 1\n0000 ffffffff 0 EXIT 0 0 0\n#END_TB\n"
        )
    };
    let text =
        "-kernel name = k\n-grid dim = (16,1,1)\n-block dim = (32,1,1)\n-shmem = 80000\n-nregs = 8
-binary version = 80\n-accelsim tracer version = 5\n-sample version = 1\n-launch blocks = 10800
-launch instructions = 10800\n#traces\n"
            .to_owned()
            + &(0..16).map(block).collect::<String>();
    let sample = Trace::from_bytes("k.traceg", text.into_bytes());
    // It takes 1,000 cycles for each block.
    let script = r#"here=$(dirname "$0"); grep n_clusters config >> "$here/runs"
sed "s/cycle = 10000/cycle = $(grep -c BEGIN_TB "$(cat kernelslist.g)")000/" "$here/output""#;
    let mut fake = Fake::new(Tool::AccelSim, script, ACCEL_SIM_LOG);
    let a100 = catalog::get("a100").unwrap();
    let all = [(&sample, vec![Target::new(a100, Clocks::Boost)])];
    fake.simulator.simulate_all(&all).unwrap();
    let simulation = fake.simulate(&sample, "a100").unwrap();
    assert_eq!(fake.read("runs"), "-gpgpu_n_clusters 2\n".repeat(2));
    // Two of the 108 SMs get 200 blocks.
    assert_eq!(
        simulation.time_ns.round(),
        100_000.0 + a100.parameters.launch_overhead_ns
    );
    assert_eq!(simulation.prediction().note().unwrap(), "sampled");

    fake.simulator.own_configuration = Some(String::new());
    let error = fake.simulate(&sample, "a100").unwrap_err();
    assert!(error.to_string().contains("your configuration"), "{error}");
}

#[test]
fn the_authors_settings_change_only_where_the_gpu_differs_from_their_card() {
    let folder = Scratch::new("tuned").unwrap();
    for (below, file, text) in [
        (
            "gpgpu-sim",
            "gpgpusim.config",
            "# theirs\n-gpgpu_n_clusters 3 # cores\n-gpgpu_scheduler gto\n-gpgpu_l1_latency 17
-gpgpu_unified_l1d_size 120\n-gpgpu_dram_timing_opt \"nbk=8:\n     CL=5\"\n",
        ),
        (
            "",
            "trace.config",
            "-trace_opcode_latency_initiation_dp 9,3\n",
        ),
    ] {
        let tested = folder.join(below).join("configs/tested-cfgs/SM7_QV100");
        fs::create_dir_all(&tested).unwrap();
        fs::write(tested.join(file), text).unwrap();
    }
    let backend = accel_sim::AccelSim::new(folder.join("bin/release/accel-sim.out"));
    let configure =
        |gpu: &Gpu| backend.configure(&Machine::new(&Target::new(gpu, Clocks::Boost), Some(70)));
    let has = |gpu: &Gpu, lines: &[&str]| {
        let text = configure(gpu).text;
        for wanted in lines {
            assert!(
                text.lines().any(|line| line == *wanted),
                "{wanted} in {text}"
            );
        }
    };
    let v100 = catalog::get("v100").unwrap();
    assert_eq!(configure(v100).origin, "authors' SM7_QV100");
    has(
        v100,
        &[
            "-gpgpu_n_clusters 80",
            "-gpgpu_scheduler gto",
            "-gpgpu_l1_latency 17",
            "-gpgpu_unified_l1d_size 120",
            "-gpgpu_dram_timing_opt nbk=8:CL=5",
            "-ptx_opcode_latency_dp 9,9,9,9,9",
        ],
    );
    let slower = Setting::new(
        "l1_latency_cycles",
        v100.parameters.l1_latency_cycles + 10.0,
    );
    let changed = v100
        .with(&[slower, Setting::new("l1_kib_per_sm", 256)])
        .unwrap();
    has(
        &changed,
        &[
            "-gpgpu_scheduler gto",
            "-gpgpu_l1_latency 27",
            "-gpgpu_unified_l1d_size 256",
        ],
    );
    assert_eq!(configure(catalog::get("t4").unwrap()).origin, "generated");
}
