//! The counters that the models read, under Nsight Compute's names.

use std::collections::HashMap;
use std::sync::LazyLock;

/// Whether ForeSight can work without a metric.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Without it there is at best a rough estimate.
    Required,
    /// Used when present; otherwise estimated from others or taken as zero.
    Optional,
    /// Read only for a rough estimate, where others are missing. UnitSight does not collect it.
    Fallback,
}

macro_rules! metrics {
    ($($need:ident $metric:ident = $name:literal,)*) => {
        /// A counter that the models read. `Pct` is a percentage of the unit's peak.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Metric {
            $(#[doc = concat!("`", $name, "`")] $metric,)*
        }

        impl Metric {
            /// Every metric that a model reads.
            pub const ALL: &[Self] = &[$(Self::$metric,)*];

            /// Nsight Compute's name for it, which CUPTI shares but for `launch__*` and `profiler__*`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$metric => $name,)*
                }
            }

            /// How much the models depend on it.
            pub fn need(self) -> Need {
                match self {
                    $(Self::$metric => Need::$need,)*
                }
            }
        }
    };
}

metrics! {
    // Time and clocks.
    Required DurationNs = "gpu__time_duration.sum",
    Required SmCyclesElapsed = "sm__cycles_elapsed.avg",
    Optional SmClockHz = "gpc__cycles_elapsed.avg.per_second",
    Required SmCyclesActive = "sm__cycles_active.avg",
    Optional SmCyclesActiveMax = "sm__cycles_active.max",
    Optional SmCyclesActiveMin = "sm__cycles_active.min",
    Optional SchedulerCyclesActive = "smsp__cycles_active.avg",
    Optional L2CyclesElapsed = "lts__cycles_elapsed.avg",
    Optional DramPeakBytesPerSecond = "dram__bytes.sum.peak_sustained_elapsed.per_second",
    // The launch.
    Required GridSize = "launch__grid_size",
    Required BlockSize = "launch__block_size",
    Required RegistersPerThread = "launch__registers_per_thread",
    Required StaticSharedBytes = "launch__shared_mem_per_block_static",
    Required DynamicSharedBytes = "launch__shared_mem_per_block_dynamic",
    Optional SharedCarveOutBytes = "launch__shared_mem_config_size",
    Optional ClusterSize = "launch__cluster_size",
    Optional LaunchSmCount = "launch__sm_count",
    Optional MemoryInUseBytes = "profiler__replayer_bytes_mem_accessible.avg",
    // Instructions and warps.
    Required WarpInstructions = "smsp__inst_executed.sum",
    Optional SchedulerInstructionsMax = "smsp__inst_executed.max",
    Optional IssuePct = "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    Optional IssuePctMax = "sm__issue_active.max.pct_of_peak_sustained_elapsed",
    Optional ThreadsPerInstruction = "smsp__thread_inst_executed_per_inst_executed.ratio",
    Required ActiveWarps = "sm__warps_active.avg.per_cycle_active",
    // Cycles that a warp spends in each state, for each instruction issued.
    Required StallBarrier = "smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio",
    Optional StallBranchResolving = "smsp__average_warps_issue_stalled_branch_resolving_per_issue_active.ratio",
    Optional StallDispatchStall = "smsp__average_warps_issue_stalled_dispatch_stall_per_issue_active.ratio",
    Optional StallDrain = "smsp__average_warps_issue_stalled_drain_per_issue_active.ratio",
    Optional StallGmma = "smsp__average_warps_issue_stalled_gmma_per_issue_active.ratio",
    Optional StallImcMiss = "smsp__average_warps_issue_stalled_imc_miss_per_issue_active.ratio",
    Optional StallLgThrottle = "smsp__average_warps_issue_stalled_lg_throttle_per_issue_active.ratio",
    Required StallLongScoreboard = "smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio",
    Required StallMathPipeThrottle = "smsp__average_warps_issue_stalled_math_pipe_throttle_per_issue_active.ratio",
    Optional StallMembar = "smsp__average_warps_issue_stalled_membar_per_issue_active.ratio",
    Optional StallMioThrottle = "smsp__average_warps_issue_stalled_mio_throttle_per_issue_active.ratio",
    Optional StallMisc = "smsp__average_warps_issue_stalled_misc_per_issue_active.ratio",
    Optional StallNoInstruction = "smsp__average_warps_issue_stalled_no_instruction_per_issue_active.ratio",
    Required StallNotSelected = "smsp__average_warps_issue_stalled_not_selected_per_issue_active.ratio",
    Optional StallSelected = "smsp__average_warps_issue_stalled_selected_per_issue_active.ratio",
    Required StallShortScoreboard = "smsp__average_warps_issue_stalled_short_scoreboard_per_issue_active.ratio",
    Optional StallSleeping = "smsp__average_warps_issue_stalled_sleeping_per_issue_active.ratio",
    Optional StallTexThrottle = "smsp__average_warps_issue_stalled_tex_throttle_per_issue_active.ratio",
    Required StallWait = "smsp__average_warps_issue_stalled_wait_per_issue_active.ratio",
    // Pipes.
    Required AluPct = "sm__inst_executed_pipe_alu.avg.pct_of_peak_sustained_active",
    Required FmaPct = "sm__inst_executed_pipe_fma.avg.pct_of_peak_sustained_active",
    Optional FmaBusyPct = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active",
    Optional FmaHeavyPct = "sm__pipe_fmaheavy_cycles_active.avg.pct_of_peak_sustained_elapsed",
    Optional Fp16Pct = "sm__inst_executed_pipe_fp16.avg.pct_of_peak_sustained_active",
    Optional FmaFp16Pct = "sm__inst_executed_pipe_fma_type_fp16.avg.pct_of_peak_sustained_active",
    Optional Fp64Pct = "sm__inst_executed_pipe_fp64.avg.pct_of_peak_sustained_active",
    Optional SfuPct = "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_active",
    Optional LsuPct = "sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_active",
    Optional AduPct = "sm__inst_executed_pipe_adu.avg.pct_of_peak_sustained_active",
    Optional UniformPct = "sm__inst_executed_pipe_uniform.avg.pct_of_peak_sustained_active",
    Optional TensorPct = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",
    Optional TensorHalfPct = "sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active",
    Optional TensorIntPct = "sm__pipe_tensor_op_imma_cycles_active.avg.pct_of_peak_sustained_active",
    Optional TensorFp64Pct = "sm__pipe_tensor_op_dmma_cycles_active.avg.pct_of_peak_sustained_active",
    Optional HmmaInstructionsPct = "sm__inst_executed_pipe_tensor_op_hmma.avg.pct_of_peak_sustained_active",
    Optional GmmaInstructionsPct = "sm__inst_executed_pipe_tensor_op_gmma.avg.pct_of_peak_sustained_active",
    Optional TmaPct = "sm__inst_executed_pipe_tma.avg.pct_of_peak_sustained_active",
    Optional ConstantCachePct = "idc__request_cycles_active.avg.pct_of_peak_sustained_elapsed",
    // Tensor operations by type. A chip has some of these names.
    Optional Fp16Ops = "sm__ops_path_tensor_src_fp16_dst_fp32.sum",
    Optional Fp16Acc16Ops = "sm__ops_path_tensor_src_fp16_dst_fp16.sum",
    Optional HopperFp16Ops = "sm__ops_path_tensor_src_fp16.sum",
    Optional TuringFp16Ops = "sm__ops_path_tensor_src_fp16_bf16_tf32_dst_fp32.sum",
    Optional Bf16Ops = "sm__ops_path_tensor_src_bf16_dst_fp32.sum",
    Optional Tf32Ops = "sm__ops_path_tensor_src_tf32_dst_fp32.sum",
    Optional Fp8Ops = "sm__ops_path_tensor_src_fp8.sum",
    Optional Fp8Acc32Ops = "sm__ops_path_tensor_src_fp8_dst_fp32.sum",
    Optional Fp8Acc16Ops = "sm__ops_path_tensor_src_fp8_dst_fp16.sum",
    Optional Fp8OrLessOps = "sm__ops_path_tensor_src_fp4_fp6_fp8_dst_fp32.sum",
    Optional Fp4Ops = "sm__ops_path_tensor_src_fp4_dst_fp32.sum",
    Optional Int8Ops = "sm__ops_path_tensor_src_int8.sum",
    Optional Fp64Ops = "sm__ops_path_tensor_src_fp64.sum",
    // L1 and the SM's crossbar port.
    Required L1WavefrontsPct = "l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed",
    Optional SharedWavefrontsPct = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed",
    Optional TextureWavefrontsPct = "l1tex__data_pipe_tex_wavefronts.avg.pct_of_peak_sustained_elapsed",
    Optional L1WritebackPct = "l1tex__lsu_writeback_active.avg.pct_of_peak_sustained_elapsed",
    Required L1HitPct = "l1tex__t_sector_hit_rate.pct",
    Optional L1Sectors = "l1tex__t_sectors.sum",
    Optional GlobalLoadRequests = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    Optional GlobalStoreRequests = "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    Optional LocalLoadRequests = "l1tex__t_requests_pipe_lsu_mem_local_op_ld.sum",
    Optional LocalStoreRequests = "l1tex__t_requests_pipe_lsu_mem_local_op_st.sum",
    Optional PortRequestsPct = "l1tex__m_l1tex2xbar_req_cycles_active.avg.pct_of_peak_sustained_elapsed",
    Optional PortReadPct = "l1tex__m_xbar2l1tex_read_sectors.avg.pct_of_peak_sustained_elapsed",
    Optional PortReadBytes = "l1tex__m_xbar2l1tex_read_bytes.sum",
    Optional PortWriteBytes = "l1tex__m_l1tex2xbar_write_bytes.sum",
    // L2.
    Required L2Sectors = "lts__t_sectors.sum",
    Optional L2SectorsAvg = "lts__t_sectors.avg",
    Optional L2SectorsMax = "lts__t_sectors.max",
    Optional L2HitPct = "lts__t_sector_hit_rate.pct",
    Optional L2ReadSectors = "lts__t_sectors_srcunit_tex_op_read.sum",
    Optional L2WriteSectors = "lts__t_sectors_srcunit_tex_op_write.sum",
    Optional L2AtomicSectors = "lts__t_sectors_srcunit_tex_op_atom.sum",
    Optional L2ReductionSectors = "lts__t_sectors_srcunit_tex_op_red.sum",
    Optional L2FabricSectors = "lts__t_sectors_srcunit_ltcfabric.sum",
    Optional L2TagPct = "lts__t_tag_requests.avg.pct_of_peak_sustained_elapsed",
    Optional L2TagPctMax = "lts__t_tag_requests.max.pct_of_peak_sustained_elapsed",
    Optional L2AtomicPct = "lts__d_atomic_input_cycles_active.avg.pct_of_peak_sustained_elapsed",
    Optional L2AtomicPctMax = "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",
    Optional L2OutputPct = "lts__lts2xbar_cycles_active.avg.pct_of_peak_sustained_elapsed",
    Optional L2OutputPctMax = "lts__lts2xbar_cycles_active.max.pct_of_peak_sustained_elapsed",
    Optional L2InputPct = "lts__xbar2lts_cycles_active.avg.pct_of_peak_sustained_elapsed",
    Optional L2InputPctMax = "lts__xbar2lts_cycles_active.max.pct_of_peak_sustained_elapsed",
    // The host's memory.
    Optional HostReadSectors = "lts__t_sectors_srcunit_tex_aperture_sysmem_lookup_miss.sum",
    Optional HostWriteSectors = "lts__t_sectors_srcunit_tex_aperture_sysmem_op_write.sum",
    // DRAM.
    Optional DramReadBytes = "dram__bytes_read.sum",
    Optional DramWriteBytes = "dram__bytes_write.sum",
    Optional DramBytesPerSecond = "dram__bytes.sum.per_second",
    Optional DramPct = "dram__cycles_active.avg.pct_of_peak_sustained_elapsed",
    Optional DramPctMax = "dram__cycles_active.max.pct_of_peak_sustained_elapsed",
    // The busiest part of each unit.
    Fallback SmThroughputPct = "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    Fallback L1ThroughputPct = "l1tex__throughput.avg.pct_of_peak_sustained_active",
    Fallback L2ThroughputPct = "lts__throughput.avg.pct_of_peak_sustained_elapsed",
}

impl Metric {
    /// The metric whose [`name`](Self::name) is `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        static BY_NAME: LazyLock<HashMap<&str, Metric>> = LazyLock::new(|| {
            Metric::ALL
                .iter()
                .map(|&metric| (metric.name(), metric))
                .collect()
        });
        BY_NAME.get(name).copied()
    }
}
