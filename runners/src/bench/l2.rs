//! Empties L2, and makes it smaller.

use foresight_cuda::{Arg, Buffer, CudaError, Stream};

use super::{Bench, HELPER_SHAPE, MIB};

/// L2 does not evict strictly by age, so one pass of its own size leaves some old lines.
const FLUSH_L2_MULTIPLE: u64 = 4;

/// Zeros that fill the part of L2 that is set aside, where no kernel can evict them.
pub(super) struct Filler {
    left_bytes: u64,
    /// What the context had set aside before.
    usual_bytes: u64,
    zeros: Buffer,
    stream: Stream,
}

impl Bench {
    /// Later launches get so many bytes of L2, or all of it.
    ///
    /// # Errors
    /// If the card cannot set the rest aside.
    pub(crate) fn shrink_l2(&self, left_bytes: Option<u64>) -> Result<(), CudaError> {
        let mut filler = self.filler.borrow_mut();
        if let Some(last) = filler.take_if(|last| Some(last.left_bytes) != left_bytes) {
            self.context.set_l2_aside(last.usual_bytes)?;
        }
        let Some(left_bytes) = left_bytes.filter(|_| filler.is_none()) else {
            return Ok(());
        };
        let (card, all_bytes) = (&self.device().name, self.device().l2_bytes);
        let refusal = |why: String| {
            let mib = left_bytes as f64 / MIB;
            CudaError::Refused(format!("{card} cannot be left with {mib} MiB of L2: {why}"))
        };
        let wanted = all_bytes.checked_sub(left_bytes);
        let wanted = wanted.ok_or_else(|| refusal(format!("it has {}", all_bytes as f64 / MIB)))?;
        let [aside_bytes, usual_bytes] = (self.context.set_l2_aside(wanted)).map_err(|_| {
            refusal("cards from Ampere on can give up to about five eighths of it".into())
        })?;
        if aside_bytes != wanted {
            self.context.set_l2_aside(usual_bytes)?;
            let offered = (all_bytes - aside_bytes) as f64 / MIB;
            return Err(refusal(format!("the driver offers {offered}")));
        }
        let (zeros, stream) = (
            self.context.alloc(all_bytes as usize)?,
            self.context.stream()?,
        );
        stream.persist(zeros.span())?;
        *filler = Some(Filler {
            left_bytes,
            usual_bytes,
            zeros,
            stream,
        });
        Ok(())
    }

    /// Evicts everything of use from L2, and leaves no line dirty.
    pub(crate) fn flush_l2(&self) -> Result<(), CudaError> {
        let read = |zeros: &Buffer, stream: &Stream| {
            let args = [zeros.arg(), Arg::U64(zeros.bytes() as u64 / 16)];
            stream.launch(&self.flush, &HELPER_SHAPE, &args)?;
            stream.synchronize()
        };
        if let Some(filler) = &*self.filler.borrow() {
            read(&filler.zeros, &filler.stream)?;
        }
        let zeros = match self.flush_buffer.get() {
            Some(zeros) => zeros,
            None => {
                let bytes = FLUSH_L2_MULTIPLE * self.device().l2_bytes;
                let zeros = self.context.alloc(bytes as usize)?;
                self.flush_buffer.get_or_init(|| zeros)
            }
        };
        read(zeros, &self.whole_card)
    }
}
