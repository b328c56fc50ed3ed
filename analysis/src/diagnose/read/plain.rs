//! The plain CSV: `rank,iteration,kernel,start_ns,duration_ns`, parsed in chunks on all cores.

use csv::{ByteRecord, ReaderBuilder};
use rayon::prelude::*;

use super::input::Input;
use super::{Ending, Failure, Summary, number};
use crate::diagnose::events::{Builder, Event, Kind, MAX_TIME_NS, Map};

const COLUMNS: [&str; 5] = ["rank", "iteration", "kernel", "start_ns", "duration_ns"];
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MAX_ROWS_ABOVE_HEADER: usize = 20;
/// Also the longest row.
const CHUNK_BYTES: usize = 1 << 20;
/// Read at a time, for each thread.
const CHUNKS_A_THREAD: usize = 4;

struct Header {
    delimiter: u8,
    /// Where each of [`COLUMNS`] is.
    places: [usize; 5],
    width: usize,
}

/// Whole rows, and the number of their first line.
struct Chunk {
    text: Vec<u8>,
    line: u64,
    /// Its last row has no line end, so it may be a part of one.
    is_unfinished: bool,
}

/// A chunk's events, whose operations are indices into `kernels`.
#[derive(Default)]
struct Rows {
    events: Vec<Event>,
    kernels: Map<Box<[u8]>, u32>,
    /// The last row is a part of one, and this is its rank if that is there.
    cut: Option<Option<u32>>,
}

pub fn read(mut input: Input, builder: &mut Builder) -> Result<Summary, Failure> {
    let header = Header::find(&mut input)?;
    let (before, mut cut) = (builder.len(), None);
    let mut chunks = next_chunks(&mut input)?;
    let mut parsed: Vec<Result<Rows, String>> = Vec::new();
    while !chunks.is_empty() || !parsed.is_empty() {
        let is_cut_off = input.is_cut_off();
        let store_and_read = || {
            for rows in parsed {
                let rows = rows.map_err(Failure::Fatal)?;
                cut = rows.cut;
                rows.store(builder);
                builder.check()?;
            }
            next_chunks(&mut input)
        };
        let parse = |chunk: Chunk| header.parse(&chunk, is_cut_off);
        let (next, now) = rayon::join(store_and_read, || {
            chunks.into_par_iter().map(parse).collect()
        });
        (chunks, parsed) = (next?, now);
    }
    if builder.len() == before {
        return Err(Failure::Unusable(
            "there is no whole row under the header".into(),
        ));
    }
    let mut summary = Summary::default();
    if cut.is_some() || input.is_cut_off() {
        summary.ending = Ending::CutOff;
        summary.cut_rank = cut.flatten();
    }
    Ok(summary)
}

fn next_chunks(input: &mut Input) -> Result<Vec<Chunk>, Failure> {
    let mut chunks = Vec::new();
    while chunks.len() < CHUNKS_A_THREAD * rayon::current_num_threads() {
        let filled = input.fill(CHUNK_BYTES);
        let line = input.place(0).1 + 1;
        filled.map_err(|error| Failure::Fatal(format!("after line {line}: {error}")))?;
        let window = input.window();
        let end = match input.is_at_end() {
            true => Some(window.len()),
            false => end_of_rows(window),
        };
        let Some(end) = end else {
            let problem = format!("line {line} is over the limit of {CHUNK_BYTES} bytes");
            return Err(Failure::Fatal(problem));
        };
        if end == 0 {
            break;
        }
        chunks.push(Chunk {
            text: window[..end].to_vec(),
            line,
            is_unfinished: !b"\r\n".contains(&window[end - 1]),
        });
        input.consume(end);
    }
    Ok(chunks)
}

/// The place after the last line end that is outside quotes. A stray quote leaves none such.
fn end_of_rows(text: &[u8]) -> Option<usize> {
    let quotes = |text| memchr::memchr_iter(b'"', text).count();
    let mut line_ends = memchr::memrchr2_iter(b'\n', b'\r', text).peekable();
    let last = *line_ends.peek()?;
    let (mut before, mut until) = (quotes(text), text.len());
    let outside = line_ends.find(|&end| {
        before -= quotes(&text[end..until]);
        until = end;
        before % 2 == 0
    });
    Some(outside.unwrap_or(last) + 1)
}

fn reader(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}

/// Whether a header's cell names a column, as `Start (ns)` does `start_ns`.
fn is_named(cell: &[u8], column: &str) -> bool {
    let letters = cell.iter().filter(|byte| byte.is_ascii_alphanumeric());
    (letters.map(u8::to_ascii_lowercase)).eq(column.bytes().filter(|&byte| byte != b'_'))
}

impl Header {
    /// Consumes the header and what stands above it.
    fn find(input: &mut Input) -> Result<Self, Failure> {
        let mut lacking = COLUMNS.to_vec();
        for delimiter in DELIMITERS {
            let mut rows = reader(input.window(), delimiter);
            let mut row = ByteRecord::new();
            for _ in 0..=MAX_ROWS_ABOVE_HEADER {
                if !rows.read_byte_record(&mut row).unwrap_or(false) {
                    break;
                }
                let count = |column| row.iter().filter(|cell| is_named(cell, column)).count();
                let absent: Vec<_> = COLUMNS.into_iter().filter(|c| count(c) == 0).collect();
                if !absent.is_empty() {
                    if absent.len() < lacking.len() {
                        lacking = absent;
                    }
                    continue;
                }
                if let Some(column) = COLUMNS.into_iter().find(|column| count(column) > 1) {
                    let problem = format!("the header has `{column}` twice: keep one");
                    return Err(Failure::Fatal(problem));
                }
                let place = |column| {
                    row.iter()
                        .take_while(|cell| !is_named(cell, column))
                        .count()
                };
                let header = Self {
                    delimiter,
                    places: COLUMNS.map(place),
                    width: row.len(),
                };
                input.consume(rows.position().byte() as usize);
                return Ok(header);
            }
        }
        let needed = COLUMNS.join(",");
        Err(Failure::Unusable(if lacking.len() == COLUMNS.len() {
            format!("this is no trace that is known, and no CSV with the header {needed}")
        } else {
            format!(
                "the header lacks `{}`: it needs {needed}",
                lacking.join("`, `")
            )
        }))
    }

    fn parse(&self, chunk: &Chunk, is_cut_off: bool) -> Result<Rows, String> {
        let mut rows = Rows::default();
        let mut reader = reader(&chunk.text, self.delimiter);
        let mut row = ByteRecord::new();
        while (reader.read_byte_record(&mut row)).map_err(|error| error.to_string())? {
            let is_last =
                chunk.is_unfinished && reader.position().byte() == chunk.text.len() as u64;
            let event = self.event(&row, &mut rows.kernels);
            if event.is_err() && self.is_no_data(&row) {
                continue;
            }
            let start = row
                .position()
                .map_or(0, |position| position.byte() as usize);
            // Rows that an open quote has swallowed are a mistake, not a cut.
            let is_one_line = || !chunk.text[start..].trim_ascii_start().contains(&b'\n');
            let is_short = || row.len() < self.width || row[row.len() - 1].is_empty();
            if is_last && (is_cut_off || event.is_err() && is_short() && is_one_line()) {
                // The last cell may be a part of one.
                let rank = (self.places[0] + 1 < row.len()).then(|| &row[self.places[0]]);
                rows.cut = Some(rank.and_then(|rank| number::index(rank.trim_ascii())));
                break;
            }
            let place = |problem| format!("line {}: {problem}", chunk.line_at(start));
            rows.events.push(event.map_err(place)?);
        }
        Ok(rows)
    }

    /// An empty row, a comment, or the header of a file that was appended.
    fn is_no_data(&self, row: &ByteRecord) -> bool {
        let is_header = |(place, column)| row.get(place).is_some_and(|cell| is_named(cell, column));
        row.iter().all(|cell| cell.trim_ascii().is_empty())
            || row[0].starts_with(b"#") && row.len() != self.width
            || self.places.into_iter().zip(COLUMNS).all(is_header)
    }

    #[inline]
    fn event(&self, row: &ByteRecord, kernels: &mut Map<Box<[u8]>, u32>) -> Result<Event, String> {
        if row.len() > self.width && !row.iter().skip(self.width).all(<[u8]>::is_empty) {
            return Err(format!(
                "the row has {} cells and the header {}: put quotes around a name that holds `{}`",
                row.len(),
                self.width,
                char::from(self.delimiter)
            ));
        }
        let cells = (self.places).map(|place| row.get(place).unwrap_or_default().trim_ascii());
        let wrong = |column: usize, wanted: &str| {
            let cell: String = String::from_utf8_lossy(cells[column])
                .chars()
                .take(40)
                .collect();
            format!("`{}` is {cell:?}, and must be {wanted}", COLUMNS[column])
        };
        let index = |column| {
            number::index(cells[column])
                .filter(|_| !self.is_ambiguous(cells[column]))
                .ok_or_else(|| wrong(column, "a whole number from 0 to 4294967294"))
        };
        let time = |column| {
            (self
                .time_ns(cells[column])
                .filter(|ns| ns.unsigned_abs() <= MAX_TIME_NS))
            .ok_or_else(|| {
                wrong(
                    column,
                    "nanoseconds under 4.6e18, with no unit or thousands separator",
                )
            })
        };
        let (rank, iteration) = (index(0)?, index(1)?);
        if cells[2].is_empty() {
            return Err(wrong(2, "a name"));
        }
        let start_ns = time(3)?;
        let duration_ns = u64::try_from(time(4)?).map_err(|_| wrong(4, "0 or more"))?;
        let kernel = kernels.get(cells[2]).copied().unwrap_or_else(|| {
            let kernel = kernels.len() as u32;
            kernels.insert(cells[2].into(), kernel);
            kernel
        });
        Ok(Event::new(rank, kernel, start_ns, duration_ns).in_iteration(iteration))
    }

    #[inline]
    fn time_ns(&self, cell: &[u8]) -> Option<i64> {
        if self.is_ambiguous(cell) {
            return None;
        }
        number::scaled(cell, 0).or_else(|| {
            let comma = cell.iter().position(|&byte| byte == b',')?;
            let mut cell = cell.to_vec();
            cell[comma] = b'.';
            number::scaled(&cell, 0).filter(|_| !is_grouped(&cell))
        })
    }

    /// Where cells end in semicolons, `1.500` may be fifteen hundred.
    #[inline]
    fn is_ambiguous(&self, cell: &[u8]) -> bool {
        self.delimiter == b';' && is_grouped(cell)
    }
}

/// Whether a number's point may separate thousands.
fn is_grouped(cell: &[u8]) -> bool {
    (5..=7).contains(&cell.len()) && cell[cell.len() - 4] == b'.' && cell[0] != b'0'
}

impl Chunk {
    /// The line of the row that was read from `start`, which is before any empty lines.
    fn line_at(&self, start: usize) -> u64 {
        let rest = self.text[start..].iter();
        let start = start + rest.take_while(|byte| b"\r\n".contains(byte)).count();
        self.line + memchr::memchr_iter(b'\n', &self.text[..start]).count() as u64
    }
}

impl Rows {
    fn store(self, builder: &mut Builder) {
        let mut names = vec![&[][..]; self.kernels.len()];
        for (name, &kernel) in &self.kernels {
            names[kernel as usize] = name;
        }
        let mut operations = vec![None; names.len()];
        for event in self.events {
            let kernel = event.operation as usize;
            let operation = *operations[kernel].get_or_insert_with(|| {
                builder.operation(&String::from_utf8_lossy(names[kernel]), Kind::Work)
            });
            builder.push(Event { operation, ..event });
        }
    }
}
