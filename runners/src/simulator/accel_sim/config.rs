//! Accel-Sim's options for one of our GPU descriptions.
//!
//! Counts, rates, capacities, latencies and clocks come from the description. What it does not
//! hold (policies, queue depths, DRAM timing) has the values of Accel-Sim's tuned Volta. Where the
//! authors' configurations are at hand, the nearest is taken, and changed only as far as needed.

use std::fs;
use std::path::Path;

use crate::simulator::machine::{
    LINE_BYTES, Machine, SECTOR_BYTES, SLICES_PER_CHANNEL, Unit, cycles, list,
};
use crate::simulator::settings::{Configuration, Exceptions, Settings, Tuned};

/// The authors' configurations, and the catalog's cards with the same SM. Their `SM90_H100` is a
/// placeholder that was never tuned.
const VOLTA: (&str, &str) = ("SM7_QV100", "v100");
const TURING: (&str, &str) = ("SM75_RTX2060", "t4");
const AMPERE: (&str, &str) = ("SM86_RTX3070", "rtx3080");

const EXCEPTIONS: Exceptions = Exceptions {
    sizes: &[
        "gpgpu_n_clusters",
        "gpgpu_n_mem",
        "gpgpu_clock_domains",
        "gpgpu_shader_cta",
        "gpgpu_cache:dl2",
        "gpgpu_memory_partition_indexing",
        "gpgpu_dram_return_queue_size",
    ],
    latencies: &[
        "gpgpu_l1_latency",
        "gpgpu_smem_latency",
        "gpgpu_l2_rop_latency",
        "dram_latency",
    ],
};

/// Many sets of few ways hit as often as the real few sets of many, and simulate faster.
const L1_SETS: u32 = 32;
// What Accel-Sim adds to a configured latency, from traces of dependent loads.
const CROSSBAR_CYCLES: f64 = 7.0;
const DRAM_ACCESS_DRAM_CYCLES: f64 = 30.0;
/// The bits that pick a row, a bank, a column and a byte, once the channel is taken out at bit 8.
const ADDRESS_BITS: &str = "RRRRRRRRRRRRRBBBCCCBCCCSSSSS";

/// The tuned configurations in a `gpu-simulator` folder.
pub(super) fn tuned(folder: &Path) -> Vec<Tuned> {
    let read = |(name, card): (&'static str, &'static str)| {
        let file = |below: &str, file| {
            let tested = folder.join(below).join("configs/tested-cfgs");
            fs::read_to_string(tested.join(name).join(file)).ok()
        };
        let files = [
            file("gpgpu-sim", "gpgpusim.config")?,
            file("", "trace.config")?,
        ];
        Some(Tuned {
            name,
            card,
            settings: parse(&files.join("\n")),
        })
    };
    [VOLTA, TURING, AMPERE]
        .into_iter()
        .filter_map(read)
        .collect()
}

/// An option runs to the next one, over line ends and in quotes or not. No value holds a space.
fn parse(text: &str) -> Settings {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let (mut options, mut name) = (Settings::default(), "");
    for word in lines.flat_map(str::split_whitespace) {
        match word
            .strip_prefix('-')
            .filter(|_| word.parse::<f64>().is_err())
        {
            Some(next) => name = next,
            None => *options.0.entry(name.into()).or_default() += word.trim_matches('"'),
        }
        if word.strip_prefix('-') == Some(name) {
            options.set(name, "");
        }
    }
    options
}

pub(super) fn configure(machine: &Machine, all_tuned: &[Tuned]) -> Configuration {
    // The chips with HBM have more of Volta's memory system than of their generation's GeForce.
    let (nearest, _) = match (machine.has_wide_fp64(), machine.is_turing) {
        (true, _) => VOLTA,
        (false, true) => TURING,
        (false, false) => AMPERE,
    };
    let tuned = all_tuned.iter().find(|tuned| tuned.name == nearest);
    let mut options = match tuned {
        None => generate(machine, SECTOR_BYTES.into()),
        Some(tuned) => {
            let bus = ["gpgpu_dram_buswidth", "dram_data_command_freq_ratio"];
            let bytes: Option<f64> = bus.iter().map(|name| tuned.settings.number(name)).product();
            let generate = |machine| generate(&machine, bytes.unwrap_or(SECTOR_BYTES.into()));
            let [target, card] = machine.beside(tuned.gpu()).map(generate);
            tuned.derive(&target, &card, &EXCEPTIONS)
        }
    };
    set_depths(&mut options);
    let lines = options.0.iter();
    let lines = lines.map(|(name, value)| format!("-{name} {value}\n"));
    Configuration::new(lines.collect(), tuned)
}

/// A pipeline is as deep as the longest of its PTX latencies, which a trace does not use otherwise.
/// A deeper one only slows the simulator, and where the authors list too few it reads garbage.
fn set_depths(options: &mut Settings) {
    for (name, ptx_name, ptx_kinds) in [
        ("int", "int", 6),
        ("sp", "fp", 5),
        ("dp", "dp", 5),
        ("sfu", "sfu", 1),
    ] {
        let timing = options
            .0
            .get(&format!("trace_opcode_latency_initiation_{name}"));
        if let Some(latency) = timing.and_then(|timing| timing.split(',').next()?.parse().ok()) {
            let depths = list(std::iter::repeat_n(latency, ptx_kinds));
            options.set(&format!("ptx_opcode_latency_{ptx_name}"), depths);
        }
    }
}

/// A DRAM channel moves `channel_bytes` in a cycle of its clock.
fn generate(machine: &Machine, channel_bytes: f64) -> Settings {
    let mut options = Settings::default();
    let memory = Memory::new(machine, channel_bytes);
    chip(&mut options, machine, &memory);
    schedulers(&mut options, machine);
    units(&mut options, machine);
    l1(&mut options, machine);
    l2(&mut options, machine, &memory);
    dram(&mut options, machine, &memory);
    options
}

/// Accel-Sim can hash addresses over a power of two of slices only, up to 64, and without the hash
/// a stream crowds into a few and gets half the bandwidth. So the nearest such count stands in, at
/// the clocks that give the real bandwidths: a slice moves one sector a cycle.
struct Memory {
    channels: u32,
    l2_mhz: f64,
    dram_mhz: f64,
    /// The rate at which a channel moves sectors.
    sector_mhz: f64,
    /// The sectors that one channel must have under way to stay busy (Little's law).
    in_flight: u32,
}

impl Memory {
    fn new(machine: &Machine, channel_bytes: f64) -> Self {
        let channels: u32 = 1 << (f64::from(machine.dram_channels).log2().round() as u32).min(5);
        let mhz = |gbps: f64, ports: u32| gbps * 1e3 / f64::from(ports * SECTOR_BYTES);
        let sector_mhz = mhz(machine.usable_dram_gbps(), channels);
        let in_flight = machine.dram_latency_cycles * sector_mhz / machine.clock_mhz;
        Self {
            channels,
            l2_mhz: mhz(machine.l2_read_gbps(), channels * SLICES_PER_CHANNEL),
            dram_mhz: sector_mhz * f64::from(SECTOR_BYTES) / channel_bytes,
            sector_mhz,
            in_flight: cycles(in_flight).max(192),
        }
    }
}

/// Whether Accel-Sim has a polynomial hash over `count` slices or sets. Else they go by XOR.
fn has_polynomial(count: u32) -> bool {
    [16, 32, 64].contains(&count)
}

fn chip(options: &mut Settings, machine: &Machine, memory: &Memory) {
    let (sm, l2, dram) = (machine.clock_mhz, memory.l2_mhz, memory.dram_mhz);
    options
        .set("gpgpu_n_clusters", machine.sm_count)
        .set("gpgpu_n_cores_per_cluster", 1)
        .set("gpgpu_n_mem", memory.channels)
        .set("gpgpu_n_sub_partition_per_mchannel", SLICES_PER_CHANNEL)
        .set(
            "gpgpu_clock_domains",
            format!("{sm}:{:.1}:{l2:.1}:{dram:.1}", l2.max(sm)),
        )
        // The start-up is added to the result, which saves simulating an idle GPU.
        .set("gpgpu_kernel_launch_latency", 0)
        .set("visualizer_enabled", 0)
        .set("enable_ptx_file_line_stats", 0);
}

fn schedulers(options: &mut Settings, machine: &Machine) {
    let count = machine.schedulers_per_sm;
    // One latch a scheduler at each of the 13 stages, and two at write-back.
    let widths = (0..13).map(|stage| if stage == 10 { 2 * count } else { count });
    options
        .set(
            "gpgpu_shader_core_pipeline",
            format!("{}:32", machine.threads_per_sm()),
        )
        .set("gpgpu_shader_cta", machine.max_blocks_per_sm)
        .set("gpgpu_shader_registers", machine.registers_per_sm)
        .set("gpgpu_registers_per_block", machine.registers_per_sm)
        .set("gpgpu_sub_core_model", 1)
        .set("gpgpu_num_sched_per_core", count)
        .set("gpgpu_scheduler", "lrr")
        .set("gpgpu_max_insn_issue_per_warp", 1)
        .set("gpgpu_inst_fetch_throughput", count)
        .set("gpgpu_pipeline_widths", list(widths))
        .set("gpgpu_num_reg_banks", 4 * count)
        .set("gpgpu_reg_file_port_throughput", 2)
        .set("gpgpu_enable_specialized_operand_collector", 0);
    for part in ["units", "in_ports", "out_ports"] {
        options.set(
            &format!("gpgpu_operand_collector_num_{part}_gen"),
            2 * count,
        );
    }
}

fn units(options: &mut Settings, machine: &Machine) {
    let count = machine.schedulers_per_sm;
    let timing = |unit: Unit| format!("{},{}", unit.latency, unit.interval);
    for (name, unit) in [
        ("int", machine.integer()),
        ("sp", machine.fp32()),
        ("dp", machine.fp64()),
        ("sfu", machine.sfu()),
    ] {
        options.set(&format!("gpgpu_num_{name}_units"), count).set(
            &format!("trace_opcode_latency_initiation_{name}"),
            timing(unit),
        );
    }
    options
        .set("gpgpu_tensor_core_avail", 1)
        .set("gpgpu_num_tensor_core_units", count);
    let specialised = machine.specialised_units().into_iter();
    for (number, (name, unit)) in (1..).zip(specialised.chain(machine.warpgroup_unit())) {
        let shape = format!("1,{count},{},{count},{count},{name}", unit.latency);
        options
            .set(&format!("specialized_unit_{number}"), shape)
            .set(
                &format!("trace_opcode_latency_initiation_spec_op_{number}"),
                timing(unit),
            );
    }
}

fn l1(options: &mut Settings, machine: &Machine) {
    let (ways, misses) = (machine.l1_ways(L1_SETS), machine.l1_misses_in_flight());
    // Sectored, LRU, write-through, lazy fetch on read, hashed sets.
    let cache = format!("S:{L1_SETS}:{LINE_BYTES}:{ways},L:T:m:L:P,A:{misses}:48,16:0,32");
    let shared_bytes = machine.shared_kib_per_sm * 1024;
    options
        .set("gpgpu_cache:dl1", cache)
        .set("gpgpu_unified_l1d_size", machine.l1_kib_per_sm)
        .set("gpgpu_adaptive_cache_config", 1)
        .set("gpgpu_shmem_option", list(machine.carve_outs_kib()))
        .set(
            "gpgpu_l1_banks",
            cycles(machine.l1_bytes_per_cycle / f64::from(SECTOR_BYTES)).next_power_of_two(),
        )
        .set("gpgpu_l1_latency", machine.l1_cycles())
        .set("gpgpu_l1_cache_write_ratio", 25)
        .set("gpgpu_coalesce_arch", 70)
        .set("gpgpu_shmem_size", shared_bytes)
        .set("gpgpu_shmem_sizeDefault", shared_bytes)
        .set("gpgpu_shmem_per_block", shared_bytes)
        .set("gpgpu_shmem_num_banks", 32)
        .set("gpgpu_shmem_limited_broadcast", 0)
        .set("gpgpu_shmem_warp_parts", 1)
        .set("gpgpu_smem_latency", machine.shared_cycles())
        // A trace's instructions and constants always hit, but these caches must exist.
        .set("gpgpu_perfect_inst_const_cache", 1)
        .set("gpgpu_cache:il1", "N:64:128:16,L:R:f:N:L,S:2:48,4")
        .set("gpgpu_const_cache:l1", "N:128:64:8,L:R:f:N:L,S:2:64,4")
        .set("gpgpu_tex_cache:l1", "N:4:128:256,L:R:m:N:L,T:512:8,128:2");
}

fn l2(options: &mut Settings, machine: &Machine, memory: &Memory) {
    let (sets, ways) = machine.l2_shape(memory.channels * SLICES_PER_CHANNEL);
    let misses = memory.in_flight;
    let hash = if has_polynomial(sets) { 'P' } else { 'X' };
    let slice_hash = 1 + u8::from(has_polynomial(memory.channels * SLICES_PER_CHANNEL));
    // Sectored, LRU, write-back, lazy fetch on read.
    let cache = format!("S:{sets}:{LINE_BYTES}:{ways},L:B:m:L:{hash},A:{misses}:4,32:0,32");
    options
        .set("gpgpu_cache:dl2", cache)
        .set("gpgpu_cache:dl2_texture_only", 0)
        .set(
            "gpgpu_l2_rop_latency",
            cycles(machine.l2_extra_cycles() - CROSSBAR_CYCLES),
        )
        .set("gpgpu_memory_partition_indexing", slice_hash)
        .set("gpgpu_dram_partition_queues", "64:64:64:64")
        .set("network_mode", 2)
        .set("icnt_subnets", 2)
        .set("icnt_arbiter_algo", 1)
        .set("icnt_flit_size", 40)
        .set("icnt_in_buffer_limit", 512)
        .set("icnt_out_buffer_limit", 512)
        .set("gpgpu_n_cluster_ejection_buffer_size", 32);
}

/// The timings stay as they are in DRAM cycles: a faster channel is one with more banks at work.
/// The fixed latency makes up the rest of the real time.
fn dram(options: &mut Settings, machine: &Machine, memory: &Memory) {
    const TIMING: &str = "nbk=16:nbkgrp=4:CCD=1:CCDL=2:RRD=3:RCD=12:RAS=28:RP=12:RC=40:CL=12:WL=2:CDLR=3:WR=10:RTPL=3";
    let access_cycles = DRAM_ACCESS_DRAM_CYCLES * machine.clock_mhz / memory.sector_mhz;
    options
        .set(
            "dram_latency",
            cycles(machine.dram_extra_cycles() - access_cycles),
        )
        .set("gpgpu_dram_timing_opt", TIMING)
        .set("gpgpu_dram_scheduler", 1)
        .set("gpgpu_frfcfs_dram_sched_queue_size", 64)
        .set("gpgpu_dram_return_queue_size", memory.in_flight)
        .set("gpgpu_n_mem_per_ctrlr", 1)
        .set("gpgpu_dram_buswidth", SECTOR_BYTES / 2)
        .set("gpgpu_dram_burst_length", 2)
        .set("dram_data_command_freq_ratio", 2)
        .set("dram_dual_bus_interface", 1)
        .set("dram_bnkgrp_indexing_policy", 1)
        .set("gpgpu_mem_address_mask", 1)
        .set(
            "gpgpu_mem_addr_mapping",
            format!("dramid@8;{ADDRESS_BITS:0>64}"),
        );
}
