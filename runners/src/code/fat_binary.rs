//! Takes the cubins and the PTX out of the image that a program loaded.
//!
//! NVIDIA does not document a fat binary's entries. An image that does not read as expected is
//! taken to have none.

use foresight_models::gpu::ComputeCapability;

use super::elf::number;

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
const PTX_KIND: usize = 1;
const CUBIN_KIND: usize = 2;
const LZ4_FLAG: usize = 0x2000;
const ZSTD_FLAG: usize = 0x8000;
const MAX_ENTRY_BYTES: usize = 1 << 30;

/// The latest PTX in `image` that a card of `capability` can compile.
pub(crate) fn ptx(image: &[u8], capability: ComputeCapability) -> Option<Vec<u8>> {
    let mut text = if image.starts_with(&MAGIC) {
        let card = (capability.major * 10 + capability.minor) as usize;
        let entries = entries(image).filter(|entry| entry.kind == PTX_KIND && entry.target <= card);
        entries.max_by_key(|entry| entry.target)?.unpack()?
    } else {
        image.to_vec()
    };
    text.truncate(
        text.iter()
            .position(|&byte| byte == 0)
            .unwrap_or(text.len()),
    );
    String::from_utf8_lossy(&text)
        .contains(".version")
        .then_some(text)
}

/// Each is unpacked when it is asked for.
pub(super) fn cubins(image: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let cubins = entries(image).filter(|entry| entry.kind == CUBIN_KIND);
    cubins.filter_map(|entry| entry.unpack())
}

/// The earliest PTX, which has the fewest instructions that other cards lack.
pub(super) fn earliest_ptx(image: &[u8]) -> Option<Vec<u8>> {
    let entries = entries(image).filter(|entry| entry.kind == PTX_KIND);
    entries.min_by_key(|entry| entry.target)?.unpack()
}

/// The fat binaries in a section of a program, which has padding between them.
pub(super) fn all_in(mut section: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let rest = &section[section.iter().position(|&byte| byte != 0)?..];
        let bytes = number(rest, 6, 2)?.checked_add(number(rest, 8, 8)?)?;
        let (image, after) = rest.split_at_checked(bytes)?;
        section = after;
        image.starts_with(&MAGIC).then_some(image)
    })
}

struct Entry<'a> {
    kind: usize,
    /// 90 for `compute_90`.
    target: usize,
    header: &'a [u8],
    payload: &'a [u8],
}

fn entries(image: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let mut rest = number(image, 6, 2).and_then(|header| image.get(header..));
    std::iter::from_fn(move || {
        let (header, after) = rest?.split_at_checked(number(rest?, 4, 4)?)?;
        let (payload, after) = after.split_at_checked(number(header, 8, 8)?)?;
        rest = Some(after);
        Some(Entry {
            kind: number(header, 0, 2)?,
            target: number(header, 28, 4)?,
            header,
            payload,
        })
    })
}

impl Entry<'_> {
    fn unpack(&self) -> Option<Vec<u8>> {
        let flags = number(self.header, 40, 8)?;
        if flags & (LZ4_FLAG | ZSTD_FLAG) == 0 {
            return Some(self.payload.into());
        }
        let packed = self.payload.get(..number(self.header, 16, 4)?)?;
        let bytes = MAX_ENTRY_BYTES.min(number(self.header, 56, 8)?);
        match flags & ZSTD_FLAG {
            0 => lz4_flex::block::decompress(packed, bytes).ok(),
            _ => zstd::bulk::decompress(packed, bytes).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(kind: u16, target: u32, flags: usize, text: &str) -> Vec<u8> {
        let mut payload = match flags {
            ZSTD_FLAG => zstd::bulk::compress(text.as_bytes(), 0).unwrap(),
            LZ4_FLAG => lz4_flex::block::compress(text.as_bytes()),
            _ => text.into(),
        };
        let packed = payload.len() as u32;
        payload.resize(payload.len().next_multiple_of(8), 0);
        let mut header = vec![0; 64];
        let mut put = |at: usize, bytes: &[u8]| header[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &kind.to_le_bytes());
        put(4, &64u32.to_le_bytes());
        put(8, &payload.len().to_le_bytes());
        put(16, &packed.to_le_bytes());
        put(28, &target.to_le_bytes());
        put(40, &flags.to_le_bytes());
        put(56, &text.len().to_le_bytes());
        [header, payload].concat()
    }

    fn image() -> Vec<u8> {
        let header = [&MAGIC[..], &[1, 0, 16, 0], &[0; 8]].concat();
        let entries = [
            entry(2, 90, 0, "machine code"),
            entry(1, 75, 0, ".version plain"),
            entry(1, 90, ZSTD_FLAG, ".version zstd"),
            entry(1, 80, LZ4_FLAG, ".version lz4"),
        ];
        [header, entries.concat()].concat()
    }

    #[test]
    fn a_card_gets_the_latest_ptx_that_it_can_compile_however_that_is_packed() {
        let text = |card: &str| {
            ptx(&image(), card.parse().unwrap()).map(|text| String::from_utf8(text).unwrap())
        };
        assert_eq!(text("7.0"), None);
        assert_eq!(
            ["7.5", "8.9", "10.0"].map(|card| text(card).unwrap()),
            [".version plain", ".version lz4", ".version zstd"]
        );
    }

    #[test]
    fn an_image_cut_anywhere_gives_whole_ptx_or_none() {
        let image = image();
        for end in 0..image.len() {
            let text = ptx(&image[..end], ComputeCapability::HOPPER);
            assert!(text.is_none_or(|text| text.ends_with(b"plain") || text.ends_with(b"zstd")));
        }
    }
}
