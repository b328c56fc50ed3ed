//! One entry of a Chrome trace's list, as the text of the fields that matter.

use super::super::json::{Cursor, Stop};
use super::super::number;
use crate::diagnose::events::Shape;

/// A field that is absent is empty.
#[derive(Default)]
pub struct Entry<'a> {
    pub phase: &'a [u8],
    pub name: &'a [u8],
    pub category: &'a [u8],
    pub process: &'a [u8],
    pub thread: &'a [u8],
    pub start_us: &'a [u8],
    pub duration_us: &'a [u8],
    pub correlation: &'a [u8],
    pub iteration: &'a [u8],
    pub rank: &'a [u8],
    /// The name that a metadata entry gives.
    pub given_name: &'a [u8],
    grid: &'a [u8],
    block: &'a [u8],
    /// The name and the ranks of a collective's communicator.
    group: [&'a [u8]; 2],
}

impl<'a> Entry<'a> {
    #[inline(never)]
    pub fn scan(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Stop> {
        // A copy, which need not be written to memory at every step.
        let mut json = *cursor;
        let result = self.scan_fields(&mut json);
        *cursor = json;
        result
    }

    #[inline(always)]
    fn scan_fields(&mut self, json: &mut Cursor<'a>) -> Result<(), Stop> {
        if !json.take(b'{')? {
            return Err(Stop::Expected(&"an event, which is an object"));
        }
        while let Some(key) = json.key()? {
            if key == b"args" && json.take(b'{')? {
                self.scan_arguments(json)?;
                continue;
            }
            let value = json.value()?;
            match key {
                b"ph" => self.phase = value,
                b"name" => self.name = value,
                b"cat" => self.category = value,
                b"pid" => self.process = value,
                b"tid" => self.thread = value,
                b"ts" => self.start_us = value,
                b"dur" => self.duration_us = value,
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn scan_arguments(&mut self, json: &mut Cursor<'a>) -> Result<(), Stop> {
        while let Some(key) = json.key()? {
            let value = json.value()?;
            match key {
                b"correlation" => self.correlation = value,
                b"step" | b"iteration" | b"iter" => self.iteration = value,
                b"rank" => self.rank = value,
                b"name" => self.given_name = value,
                b"grid" => self.grid = value,
                b"block" => self.block = value,
                b"Process Group Name" => self.group[0] = value,
                b"Process Group Ranks" => self.group[1] = value,
                _ => {}
            }
        }
        Ok(())
    }

    /// A checksum, since it must not depend on which files were read before.
    #[inline]
    pub fn group(&self) -> Option<u32> {
        self.group.iter().any(|part| !part.is_empty()).then(|| {
            let mut sum = flate2::Crc::new();
            sum.update(&self.group.join(&0));
            sum.sum()
        })
    }

    #[inline]
    pub fn shape(&self) -> Option<Shape> {
        Some(Shape {
            grid: sides(self.grid)?,
            block: sides(self.block)?,
        })
    }
}

#[inline]
fn sides(list: &[u8]) -> Option<[u32; 3]> {
    let items = list.strip_prefix(b"[")?.strip_suffix(b"]")?;
    let mut sides = [1; 3];
    for (side, item) in sides.iter_mut().zip(items.split(|&byte| byte == b',')) {
        *side = number::index(item.trim_ascii())?;
    }
    Some(sides)
}
