//! Chrome traces, PyTorch's among them: a list of events, bare or under `traceEvents`.

mod event;
mod owners;
mod tracks;

use serde_json::Value;

use super::gather::{Gathered, Labels};
use super::input::Input;
use super::json::{self, Cursor};
use super::{CUT_BEFORE_WORK, Ending, Failure, Summary, number};
use event::Entry;
use tracks::Tracks;

/// What stands beside the list of events.
#[derive(Default)]
struct Properties {
    rank: Option<u32>,
    world_size: Option<u32>,
    host: Option<String>,
    /// Each GPU's number and name.
    devices: Vec<(Option<u32>, String)>,
    /// What times are counted from.
    base_ns: i64,
    has_list: bool,
}

pub fn read(mut input: Input, gathered: &mut Gathered) -> Result<Summary, Failure> {
    let (mut tracks, mut properties) = (Tracks::default(), Properties::default());
    let labels = &mut gathered.labels;
    let is_list = json::scan(&mut input, |json| Ok(json.take(b'[')? || !json.take(b'{')?))?;
    let mut ending = if is_list == Some(true) {
        properties.has_list = true;
        read_list(&mut input, &mut tracks, labels)?
    } else {
        read_object(&mut input, &mut tracks, labels, &mut properties)?
    };
    if ending == Ending::Whole && json::scan(&mut input, |json| json.peek())?.is_some() {
        let (bytes, lines) = input.place(0);
        return Err(Failure::Unusable(format!(
            "line {}, byte {bytes}: more follows the first JSON value; give each trace a file, and its events one list",
            lines + 1
        )));
    }
    if ending == Ending::Open && input.is_cut_off() {
        ending = Ending::CutOff;
    }

    let mut notes = tracks.finish(ending == Ending::Whole);
    let before = gathered.sources.len();
    // PyTorch writes the kernels last, so the operators before a cut are not the rank's work.
    if ending != Ending::CutOff || !tracks.are_of_host_only() {
        if tracks.has_operators && !tracks.has_kernels {
            notes.push("there are no kernels, so the host's operators count as the work".into());
        }
        owners::share_out(tracks, &properties, gathered)?;
    }
    let is_empty = gathered.sources.len() == before;
    if is_empty && (ending != Ending::CutOff || properties.rank.is_none()) {
        return Err(Failure::Unusable(match notes.into_iter().next() {
            _ if ending == Ending::CutOff => CUT_BEFORE_WORK.into(),
            Some(note) => note,
            None if properties.has_list => {
                "the trace holds no work: it needs events whose `ph` is X, or B and E".into()
            }
            None => "this JSON is no Chrome trace: it has no list `traceEvents`".into(),
        }));
    }
    Ok(Summary {
        ending,
        world_size: properties.world_size,
        cut_rank: properties.rank.filter(|_| is_empty),
        notes,
    })
}

/// From after the opening bracket.
fn read_list(
    input: &mut Input,
    tracks: &mut Tracks,
    labels: &mut Labels,
) -> Result<Ending, Failure> {
    loop {
        let has_item = json::scan(input, |json| {
            let has_item = json.has_item()?;
            if has_item {
                let mut entry = Entry::default();
                entry.scan(json)?;
                tracks.add(&entry, labels);
            }
            Ok(has_item)
        })?;
        tracks.check()?;
        labels.check()?;
        match has_item {
            Some(true) => {}
            Some(false) => return Ok(Ending::Whole),
            None if matches!(input.window().trim_ascii(), b"" | b",") => return Ok(Ending::Open),
            None => return Ok(Ending::CutOff),
        }
    }
}

/// From after the opening brace.
fn read_object(
    input: &mut Input,
    tracks: &mut Tracks,
    labels: &mut Labels,
    properties: &mut Properties,
) -> Result<Ending, Failure> {
    enum Member {
        List,
        Other,
        None,
    }
    loop {
        let member = json::scan(input, |json: &mut Cursor| match json.key()? {
            Some(b"traceEvents") if json.take(b'[')? => Ok(Member::List),
            Some(key) => {
                properties.set(key, json.value()?);
                Ok(Member::Other)
            }
            None => Ok(Member::None),
        })?;
        match member {
            Some(Member::List) => {
                properties.has_list = true;
                if read_list(input, tracks, labels)? != Ending::Whole {
                    return Ok(Ending::CutOff);
                }
            }
            Some(Member::Other) => {}
            Some(Member::None) => return Ok(Ending::Whole),
            None => return Ok(Ending::CutOff),
        }
    }
}

impl Properties {
    fn set(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"rank" => self.rank = number::index(value).or(self.rank),
            b"world_size" => self.world_size = number::index(value).or(self.world_size),
            b"host_name" | b"hostname" | b"host" => self.host = Some(json::unescape(value).into()),
            b"baseTimeNanoseconds" => self.base_ns = number::scaled(value, 0).unwrap_or(0),
            b"distributedInfo" | b"otherData" | b"metadata" => {
                let mut json = Cursor::new(value);
                let is_object = json.take(b'{') == Ok(true);
                while let (true, Ok(Some(key))) = (is_object, json.key()) {
                    match json.value() {
                        Ok([b'{', ..]) => {}
                        Ok(value) => self.set(key, value),
                        Err(_) => break,
                    }
                }
            }
            b"deviceProperties" => {
                let device = |device: &Value| {
                    let id = device["id"].as_u64().and_then(|id| id.try_into().ok());
                    Some((id, device["name"].as_str()?.to_owned()))
                };
                let devices: Vec<Value> = serde_json::from_slice(value).unwrap_or_default();
                self.devices = devices.iter().filter_map(device).collect();
            }
            _ => {}
        }
    }
}
