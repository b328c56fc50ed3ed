//! The numbers that describe a GPU, with the range that each may take.

/// The name, meaning and range of one field of [`Parameters`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Parameter {
    pub name: &'static str,
    pub meaning: &'static str,
    pub min: f64,
    pub max: f64,
}

macro_rules! parameters {
    ($(#[doc = $doc:literal] $name:ident: $kind:ty = $min:literal..=$max:literal,)*) => {
        /// The numbers that describe a GPU. Rates "a cycle" are for one SM unless they say otherwise.
        #[derive(Debug, Clone, Copy, Default, PartialEq)]
        pub struct Parameters {
            $(#[doc = $doc] pub $name: $kind,)*
        }

        impl Parameters {
            /// Every parameter, in the order of a GPU file.
            pub const ALL: &[Parameter] = &[$(Parameter {
                name: stringify!($name),
                meaning: $doc.trim_ascii(),
                min: $min as f64,
                max: $max as f64,
            },)*];

            /// The value of the parameter called `name`.
            pub fn get(&self, name: &str) -> Option<f64> {
                match name {
                    $(stringify!($name) => Some(self.$name.into()),)*
                    _ => None,
                }
            }

            /// Stores `value`, and tells whether the field could hold it exactly.
            fn store(&mut self, name: &str, value: f64) -> bool {
                match name {
                    $(stringify!($name) => self.$name = value as $kind,)*
                    _ => {}
                }
                self.get(name) == Some(value)
            }
        }
    };
}

parameters! {
    /// Streaming multiprocessors.
    sm_count: u32 = 1..=4096,
    /// Graphics processing clusters, which bound where a thread block cluster fits.
    gpc_count: u32 = 1..=256,
    /// Warp schedulers (sub-partitions) in an SM; each issues one instruction a cycle.
    schedulers_per_sm: u32 = 1..=16,
    /// Warps that an SM can hold.
    max_warps_per_sm: u32 = 1..=256,
    /// Blocks that an SM can hold.
    max_blocks_per_sm: u32 = 1..=256,
    /// 32-bit registers in an SM.
    registers_per_sm: u32 = 1024..=1048576,
    /// The most of an SM's L1 array that can be shared memory.
    shared_kib_per_sm: u32 = 0..=4096,
    /// An SM's L1 array: data cache and shared memory together.
    l1_kib_per_sm: u32 = 1..=8192,
    /// FP32 fused multiply-adds a cycle.
    fp32_lanes: f64 = 1..=4096,
    /// Integer and logic operations a cycle.
    int_lanes: f64 = 1..=4096,
    /// FP64 fused multiply-adds a cycle.
    fp64_lanes: f64 = 0.25..=4096,
    /// FP16 fused multiply-adds a cycle, outside the tensor cores.
    fp16_lanes: f64 = 1..=8192,
    /// Special-function results a cycle.
    sfu_lanes: f64 = 1..=1024,
    /// Threads' load and store instructions accepted a cycle.
    lsu_lanes: f64 = 1..=1024,
    /// Dense tensor FLOPs a cycle, FP16 in and FP32 out; 0 with no tensor cores.
    tensor_fp16_flops: f64 = 0..=1048576,
    /// Dense tensor FLOPs a cycle on FP8; 0 where FP8 is missing.
    tensor_fp8_flops: f64 = 0..=2097152,
    /// Dense tensor operations a cycle on INT8; 0 where INT8 is missing.
    tensor_int8_ops: f64 = 0..=2097152,
    /// Tensor FLOPs a cycle on FP64; 0 where FP64 is missing.
    tensor_fp64_flops: f64 = 0..=65536,
    /// The SM clock that Nsight Compute locks to.
    base_clock_mhz: f64 = 50..=10000,
    /// The SM clock of a free-running card under a light load.
    boost_clock_mhz: f64 = 50..=10000,
    /// The SM clock that the power cap allows under dense FP32 work.
    fp32_clock_mhz: f64 = 50..=10000,
    /// The SM clock that the power cap allows under dense tensor work.
    tensor_clock_mhz: f64 = 50..=10000,
    /// The highest SM clock of a free-running card in a kernel that uses `wgmma`.
    tensor_boost_clock_mhz: f64 = 50..=10000,
    /// The L2 and crossbar clock while the SMs run at their boost clock.
    l2_clock_mhz: f64 = 50..=10000,
    /// The L2 and crossbar clock while the SMs are locked to their base clock.
    base_l2_clock_mhz: f64 = 50..=10000,
    /// The board's power cap.
    power_limit_w: f64 = 1..=10000,
    /// Bytes a cycle between an SM's registers and its L1 or shared memory.
    l1_bytes_per_cycle: f64 = 8..=4096,
    /// Bytes a cycle that one SM can read from L2.
    sm_read_bytes_per_cycle: f64 = 1..=4096,
    /// Bytes a cycle that one SM can write to L2.
    sm_write_bytes_per_cycle: f64 = 1..=4096,
    /// L2 capacity.
    l2_mib: f64 = 0.125..=16384,
    /// Parts of L2 that each keep their own copy of data that their SMs read.
    l2_partitions: u32 = 1..=16,
    /// L2 slices.
    l2_slices: u32 = 1..=4096,
    /// The most that all SMs together read from L2, at the boost clock.
    l2_gbps: f64 = 1..=1000000,
    /// Device memory.
    dram_gib: f64 = 0.25..=65536,
    /// DRAM channels.
    dram_channels: u32 = 1..=4096,
    /// The bandwidth of the memory pins.
    dram_gbps: f64 = 1..=1000000,
    /// The share of the pins' bandwidth that a streaming read reaches.
    dram_efficiency: f64 = 0.05..=1,
    /// The share of that bandwidth that is lost when half the traffic is writes.
    dram_turnaround_loss: f64 = 0..=0.9,
    /// How many times slower DRAM moves lone sectors at random than it streams them.
    dram_scatter_slowdown: f64 = 1..=100,
    /// Cycles between dependent FP32 or integer instructions.
    alu_latency_cycles: f64 = 1..=1000,
    /// Cycles between dependent FP64 instructions.
    fp64_latency_cycles: f64 = 1..=1000,
    /// Cycles for a load from shared memory.
    shared_latency_cycles: f64 = 1..=10000,
    /// Cycles for a load that hits in L1.
    l1_latency_cycles: f64 = 1..=10000,
    /// SM cycles at the boost clock for a load that hits in L2, with no other traffic.
    l2_latency_cycles: f64 = 1..=100000,
    /// SM cycles at the boost clock for a load from DRAM, with no other traffic.
    dram_latency_cycles: f64 = 1..=100000,
    /// The duration of an empty kernel, as `gpu__time_duration` gives it.
    launch_overhead_ns: f64 = 0..=1000000,
    /// The least time between the starts of two blocks, over the whole GPU, at the boost clock.
    block_launch_ns: f64 = 0.001..=10000,
}

impl Parameters {
    /// Changes one parameter. Call [`check`](Self::check) once all changes are made.
    ///
    /// # Errors
    /// Says what is wrong if there is no such parameter or `value` is outside its range.
    pub fn set(&mut self, name: &str, value: f64) -> Result<(), String> {
        let Some(Parameter { min, max, .. }) = Self::ALL.iter().find(|p| p.name == name) else {
            let names: Vec<_> = Self::ALL.iter().map(|p| p.name).collect();
            return Err(format!(
                "`{name}` is not a parameter: use one of {}",
                names.join(", ")
            ));
        };
        if !(*min..=*max).contains(&value) {
            return Err(format!(
                "`{name}` is {value}: give a value from {min} to {max}"
            ));
        }
        let mut changed = *self;
        if !changed.store(name, value) {
            return Err(format!("`{name}` is {value}: give a whole number"));
        }
        *self = changed;
        Ok(())
    }

    /// Brings along what is given relative to the boost clock, unless it `is_set` itself.
    pub(super) fn follow_boost_clock(&mut self, before: &Self, is_set: impl Fn(&str) -> bool) {
        let ratio = self.boost_clock_mhz / before.boost_clock_mhz;
        if ratio == 1.0 {
            return;
        }
        if !is_set("base_clock_mhz") {
            self.base_clock_mhz = self.base_clock_mhz.min(self.boost_clock_mhz);
        }
        let sm_side = before.sm_side_cycles();
        let beyond_sm = [
            ("l2_latency_cycles", &mut self.l2_latency_cycles),
            ("dram_latency_cycles", &mut self.dram_latency_cycles),
        ];
        for (_, cycles) in beyond_sm.into_iter().filter(|(name, _)| !is_set(name)) {
            *cycles = sm_side + (*cycles - sm_side) * ratio;
        }
    }

    /// The part of an L2 hit's latency that is spent inside the SM and its GPC, on the SM clock.
    pub fn sm_side_cycles(&self) -> f64 {
        // An H100's DRAM-latency-bound kernels slow by 6% when its SM clock alone falls by a fifth.
        const CYCLES: f64 = 100.0;
        CYCLES.min(self.l2_latency_cycles)
    }

    /// Checks the parameters against each other.
    ///
    /// # Errors
    /// Names the two parameters that no card could have together.
    pub fn check(&self) -> Result<(), String> {
        const AT_MOST: [(&str, &str); 5] = [
            ("shared_kib_per_sm", "l1_kib_per_sm"),
            ("schedulers_per_sm", "max_warps_per_sm"),
            ("base_clock_mhz", "boost_clock_mhz"),
            ("l1_latency_cycles", "l2_latency_cycles"),
            ("l2_latency_cycles", "dram_latency_cycles"),
        ];
        for (small, large) in AT_MOST {
            if let (Some(a), Some(b)) = (self.get(small), self.get(large))
                && a > b
            {
                return Err(format!(
                    "`{small}` ({a}) exceeds `{large}` ({b}): change one of them"
                ));
            }
        }
        Ok(())
    }
}
