//! The embedded timelines of whole programs.

use foresight_models::timeline::Timeline;

/// A workload's run on the card of its set's profile, if that was traced. It is parsed at each call.
pub fn timeline(set: &str, workload: &str) -> Option<Timeline> {
    let name = format!("{set}/{workload}.json.gz");
    let (_, bytes) = super::files("timelines").find(|(path, _)| *path == name)?;
    Some(Timeline::read(bytes, &name).expect("the tests read every embedded file"))
}
