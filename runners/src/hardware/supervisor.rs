//! Runs workers until every case of an order has an answer.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::thread;
use std::time::Duration;

use super::HardwareError;
use super::sampling::Summary;
use super::worker::{FOLDER_VARIABLE, ORDER_FILE, Order, REPLY_FILE, Reply};
use crate::process::{Job, ProcessError, Scratch};

const POLL: Duration = Duration::from_millis(20);

/// A case's time and its timer, or why there is none.
pub(super) type Answer = Result<(Summary, String), String>;

/// Calls `answer` once for each case, in the order's sequence. When a case ends its worker, the
/// rest of that launch's cases fail with it, and a new worker takes the next launch.
pub(super) fn supervise(
    worker: &Job,
    mut order: Order,
    answer: &mut dyn FnMut(Answer),
) -> Result<(), HardwareError> {
    let per_launch = order.sm_counts.len();
    while !order.launches.is_empty() && per_launch > 0 {
        let cases = order.launches.len() * per_launch;
        let (mut answered, mut last_words) = (0, None);
        // The worker keeps each case's limit itself. This one is for a worker that cannot even do that.
        let job = worker
            .clone()
            .time_limit(order.time_limit.checked_mul(cases as u32 + 1));
        let ending = run_worker(job, ORDER_FILE, &order, &mut |reply| {
            match reply {
                Reply::Timed { summary, timer } => answer(Ok((summary, timer))),
                Reply::Failed(reason) => answer(Err(reason)),
                fatal => return last_words = Some(fatal),
            }
            answered += 1;
        })?;
        let launch_end = cases.min((answered / per_launch + 1) * per_launch);
        let (reason, end) = match last_words {
            Some(Reply::Unusable(reason)) => (reason, cases),
            Some(Reply::Died(reason)) => (reason, launch_end),
            _ => (ending, launch_end),
        };
        (answered..end).for_each(|_| answer(Err(reason.clone())));
        order.launches.drain(..end / per_launch);
    }
    Ok(())
}

/// Runs one worker to its end, passes on its replies as they come, and says how it ended.
pub(crate) fn run_worker(
    worker: Job,
    order_file: &str,
    order: &impl serde::Serialize,
    reply: &mut dyn FnMut(Reply),
) -> Result<String, HardwareError> {
    let scratch = Scratch::new("worker")?;
    fs::write(
        scratch.join(order_file),
        serde_json::to_vec(order).map_err(io::Error::from)?,
    )?;
    File::create(scratch.join(REPLY_FILE))?;
    let mut replies = BufReader::new(File::open(scratch.join(REPLY_FILE))?);
    let job = worker
        .env(FOLDER_VARIABLE, scratch.join(""))
        .log_to(scratch.join("log"));

    let ending = thread::scope(|scope| {
        let running = scope.spawn(|| job.succeed());
        let mut line = String::new();
        loop {
            let finished = running.is_finished();
            while replies.read_line(&mut line)? > 0 && line.ends_with('\n') {
                reply(serde_json::from_str(&line)?);
                line.clear();
            }
            if finished {
                return running
                    .join()
                    .map_err(|_| io::Error::other("the worker's watcher panicked"));
            }
            thread::sleep(POLL);
        }
    })?;
    match ending {
        Ok(_) => Ok("the worker ended without an answer".into()),
        Err(error @ (ProcessError::Failed { .. } | ProcessError::TimedOut { .. })) => {
            Ok(error.to_string())
        }
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use foresight_workloads::manifest::select;

    use super::*;

    /// The reasons given for `copy` and `triad` on two partitions, by a worker that runs `script`.
    fn reasons(script: &str) -> Vec<String> {
        let prelude =
            r#"cd "$FORESIGHT_WORKER"; say() { echo "{\"$1\":\"$2\"}" >> replies.jsonl; }; "#;
        let worker = Job::new("sh").arg("-c").arg(format!("{prelude}{script}"));
        let launches = select(&["copy", "triad"]).unwrap().into_iter();
        let order = Order {
            device: 0,
            launches: launches
                .map(|workload| (workload, "small".into()))
                .collect(),
            sm_counts: vec![None, Some(16)],
            time_limit: Duration::from_secs(60),
        };
        let mut reasons = Vec::new();
        supervise(&worker, order, &mut |answer| {
            reasons.push(answer.unwrap_err())
        })
        .unwrap();
        reasons
    }

    const ELSE_TRIAD: &str = "else say Failed third; say Failed fourth; fi";

    #[test]
    fn a_fault_fails_its_own_launch_and_a_new_worker_takes_the_next() {
        let script =
            format!(r#"if grep -q '"copy"' order.json; then say Died fault; {ELSE_TRIAD}"#);
        assert_eq!(reasons(&script), ["fault", "fault", "third", "fourth"]);
    }

    #[test]
    fn a_crash_keeps_the_answers_before_it_and_quotes_the_log() {
        let script = format!(
            r#"if grep -q '"copy"' order.json; then say Failed first; echo oops; kill -9 $$; {ELSE_TRIAD}"#
        );
        let reasons = reasons(&script);
        assert_eq!(
            [&reasons[0], &reasons[2], &reasons[3]],
            ["first", "third", "fourth"]
        );
        assert!(reasons[1].contains("oops"), "{reasons:?}");
    }

    #[test]
    fn a_worker_that_cannot_start_fails_every_case() {
        assert_eq!(reasons("say Unusable busy"), ["busy"; 4]);
    }
}
