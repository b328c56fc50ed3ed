//! Times a launch while a sleeping kernel holds some of the card's SMs, or some slots of each.
//!
//! A green context would also take SMs away, but a grid whose blocks wait for each other would never
//! end in one. The sleeping kernel gives up after a time. Counters cannot be read meanwhile, since
//! the profiler runs one kernel at a time.

use std::time::{Duration, Instant};

use crate::sys::driver::{self, Attribute, Buffer, Device, Kernel};
use crate::sys::kept::{self, KeptLaunch, Variation};
use crate::sys::launch::REGISTERS;
use crate::sys::reshape::Function;
use crate::sys::sharing::{HostWords, Stream};
use crate::sys::{Error, Result};

/// A holding block has a warp on each scheduler.
pub(crate) const BLOCK_WARPS: u32 = 4;
/// With more, half of the slots would not come with half of the registers.
const MAX_REGISTERS: i32 = 16;
/// The holding kernel counts nanoseconds in 32 bits.
const MAX_LIMIT: Duration = Duration::from_secs(4);
/// What the driver keeps of shared memory for each block.
const BLOCK_SHARED_BYTES: u32 = 1024;

/// On the device: the blocks that have started, the launch's start, at byte 128 whether it has
/// ended, and from byte 256 the blocks on each SM.
const STATE_WORDS: usize = (256 + 1024 * 4) / 8;
/// On the host: whether every holding block has started; whether all is queued; whether a kernel gave
/// up waiting; and the time between the marks.
const IS_HELD: usize = 0;
const IS_QUEUED: usize = 1;
const IS_LATE: usize = 2;
const TIME_NS: usize = 3;

/// What is left to the launch.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub sms: u32,
    /// A multiple of [`BLOCK_WARPS`].
    pub warps_per_sm: u32,
}

pub(crate) struct Holder {
    pub card: Room,
    max_shared_bytes: u32,
    hold: Kernel,
    mark: Kernel,
    state: Buffer,
    host: HostWords<4>,
    holding: Stream,
    timed: Stream,
}

impl Holder {
    pub(crate) fn new(device: Device) -> Result<Self> {
        let load = |name| Kernel::load(include_str!("hold.ptx"), name);
        let (holding, timed) = (Stream::new(-1)?, Stream::new(0)?);
        let hold = load(c"foresight_hold")?;
        if kept::function_attribute(hold.function(), REGISTERS)? > MAX_REGISTERS {
            return Err(Error::new("the holding kernel has too many registers"));
        }
        Ok(Self {
            card: Room {
                sms: device.attribute(Attribute::SmCount)?,
                warps_per_sm: device.attribute(Attribute::ThreadsPerSm)? / 32,
            },
            max_shared_bytes: device.attribute(Attribute::SharedBytesPerSm)?,
            hold,
            mark: load(c"foresight_mark")?,
            state: Buffer::new(STATE_WORDS * 8)?,
            host: HostWords::new()?,
            holding,
            timed,
        })
    }

    /// The time between a mark before `launch` and one after it, unless that is over `limit`. The
    /// GPU must be idle.
    pub(crate) fn time_ns(
        &self,
        launch: &KeptLaunch,
        carve_out_bytes: u32,
        room: Room,
        limit: Duration,
    ) -> Result<Option<u64>> {
        if limit > MAX_LIMIT {
            return Ok(None);
        }
        self.state.write(&[0; STATE_WORDS])?;
        driver::synchronize()?;
        (IS_HELD..=TIME_NS).for_each(|word| self.host.set(word, 0));
        let queued = self.queue(launch, carve_out_bytes, room, limit);
        self.host.set(IS_QUEUED, 1);
        queued.and(driver::synchronize())?;
        Ok((self.host.get(IS_LATE) == 0).then(|| self.host.get(TIME_NS)))
    }

    fn queue(
        &self,
        launch: &KeptLaunch,
        carve_out_bytes: u32,
        room: Room,
        limit: Duration,
    ) -> Result<()> {
        // A busy SM cannot change its carve-out, so ours is the launch's where that has room for both.
        let slots = self.card.warps_per_sm / BLOCK_WARPS;
        let shared_bytes = carve_out_bytes.max(carve_out_bytes / 2 + slots * BLOCK_SHARED_BYTES);
        let percent = |bytes: u32| (100 * bytes / self.max_shared_bytes).min(100);
        Function::of(&self.hold).prefer_carve_out(percent(shared_bytes))?;
        Function::of(&self.mark).prefer_carve_out(percent(carve_out_bytes))?;

        let shared = [
            self.state.address(),
            self.host.address(),
            limit.as_nanos() as u64,
        ];
        let held_blocks = slots - room.warps_per_sm / BLOCK_WARPS;
        if held_blocks > 0 || room.sms < self.card.sms {
            let arguments = [&shared[..], &[room.sms.into(), held_blocks.into()]].concat();
            let (stream, blocks) = (self.holding.handle(), self.card.sms * slots);
            (self.hold).queue(stream, blocks, 32 * BLOCK_WARPS, &arguments)?;
            let queued = Instant::now();
            while self.host.get(IS_HELD) == 0 {
                if queued.elapsed() > limit {
                    self.host.set(IS_LATE, 1);
                    return Ok(());
                }
                std::hint::spin_loop();
            }
        }
        let stream = self.timed.handle();
        let mark = |is_end| (self.mark).queue(stream, 1, 1, &[&shared[..], &[is_end]].concat());
        let variation = Variation {
            stream,
            ..Variation::default()
        };
        mark(0)?;
        launch
            .visit(variation, |launch| launch.queue())
            .and(mark(1))
    }
}
