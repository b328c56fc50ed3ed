//! The numbers that describe a GPU, with the range that each may take.

/// The share of `host_link_gbps` that a kernel's reads reach, as `calibrate` finds on an H200:
/// 51 GB/s over PCIe 5.0 x16.
pub const HOST_LINK_EFFICIENCY: f64 = 0.8;

/// The name, meaning and range of one field of [`Parameters`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Parameter {
    /// As GPU files and `--set` write it.
    pub name: &'static str,
    /// One sentence.
    pub meaning: &'static str,
    /// Its least value.
    pub min: f64,
    /// Its greatest value.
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
            pub(super) fn store(&mut self, name: &str, value: f64) -> bool {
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
    /// The same with FP16 out, which GeForce cards do twice as fast.
    tensor_fp16_acc16_flops: f64 = 0..=2097152,
    /// Dense tensor FLOPs a cycle on BF16; 0 where BF16 is missing.
    tensor_bf16_flops: f64 = 0..=1048576,
    /// Dense tensor FLOPs a cycle on TF32; 0 where TF32 is missing.
    tensor_tf32_flops: f64 = 0..=1048576,
    /// Dense tensor FLOPs a cycle, FP8 in and FP32 out; 0 where FP8 is missing.
    tensor_fp8_flops: f64 = 0..=2097152,
    /// Dense tensor FLOPs a cycle on FP4; 0 where FP4 is missing.
    tensor_fp4_flops: f64 = 0..=8388608,
    /// Dense tensor operations a cycle on INT8; 0 where INT8 is missing.
    tensor_int8_ops: f64 = 0..=2097152,
    /// Tensor FLOPs a cycle on FP64; 0 where FP64 is missing.
    tensor_fp64_flops: f64 = 0..=65536,
    /// The FP16 FLOPs a cycle that the tensor pipe's counter calls 100%, which the card may not reach.
    tensor_counter_flops: f64 = 0..=2097152,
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
    /// The bandwidth of the PCIe or C2C link to the host's memory, in each direction.
    host_link_gbps: f64 = 0.1..=100000,
    /// The bandwidth of NVLink to the other GPUs of a machine, in each direction; 0 where they use PCIe.
    nvlink_gbps: f64 = 0..=100000,
    /// The time of a load from the host's memory, with no other traffic.
    host_latency_ns: f64 = 10..=100000,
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
    /// The sizes that an SM's shared memory can take, rising: CUDA Programming Guide, "Compute Capabilities".
    pub fn carve_outs_kib(&self) -> impl Iterator<Item = u32> + use<> {
        const SIZES_KIB: [u32; 9] = [0, 8, 16, 32, 64, 100, 132, 164, 196];
        let most = self.shared_kib_per_sm;
        let smaller = SIZES_KIB.into_iter().filter(move |&kib| kib < most);
        smaller.chain([most])
    }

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

    /// The L2 clock that goes with an SM clock: on the line through the base and boost clocks.
    pub(crate) fn l2_clock_at(&self, sm_mhz: f64) -> f64 {
        let span = self.boost_clock_mhz - self.base_clock_mhz;
        let slope = if span > 0.0 {
            ((self.l2_clock_mhz - self.base_l2_clock_mhz) / span).max(0.0)
        } else {
            self.l2_clock_mhz / self.boost_clock_mhz
        };
        let on_line = self.l2_clock_mhz + slope * (sm_mhz - self.boost_clock_mhz);
        on_line.max(self.l2_clock_mhz * (sm_mhz / self.boost_clock_mhz).min(1.0) / 2.0)
    }

    /// The same card with another boost clock and L2 clock, and all that is given relative to them.
    pub(crate) fn at_clocks(&self, boost_clock_mhz: f64, l2_clock_mhz: f64) -> Self {
        /// The share of a miss's further latency that is spent in L2 and not in DRAM.
        const L2_SHARE_OF_MISS: f64 = 0.3;
        let ratio = boost_clock_mhz / self.boost_clock_mhz;
        let speed = l2_clock_mhz / self.l2_clock_mhz;
        let beyond_sm = self.l2_latency_cycles - self.sm_side_cycles();
        let miss = (self.dram_latency_cycles - self.l2_latency_cycles).max(0.0);
        let longer_hit = beyond_sm * (ratio / speed - 1.0);
        let longer_miss = miss * (ratio * (1.0 + L2_SHARE_OF_MISS * (1.0 / speed - 1.0)) - 1.0);
        Self {
            boost_clock_mhz,
            l2_clock_mhz,
            l2_gbps: self.l2_gbps * speed,
            l2_latency_cycles: self.l2_latency_cycles + longer_hit,
            dram_latency_cycles: self.dram_latency_cycles + longer_hit + longer_miss,
            block_launch_ns: self.block_launch_ns / speed,
            ..*self
        }
    }

    /// The same card with tensor cores that are `factor` times as fast on every type but FP64.
    #[must_use]
    pub fn with_tensor_cores(&self, factor: f64) -> Self {
        Self {
            tensor_fp16_flops: self.tensor_fp16_flops * factor,
            tensor_fp16_acc16_flops: self.tensor_fp16_acc16_flops * factor,
            tensor_bf16_flops: self.tensor_bf16_flops * factor,
            tensor_tf32_flops: self.tensor_tf32_flops * factor,
            tensor_fp8_flops: self.tensor_fp8_flops * factor,
            tensor_fp4_flops: self.tensor_fp4_flops * factor,
            tensor_int8_ops: self.tensor_int8_ops * factor,
            tensor_counter_flops: self.tensor_counter_flops * factor,
            ..*self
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
