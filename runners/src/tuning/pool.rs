//! A worker for each of this machine's cards, started again whenever a candidate ends it.

use std::env;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::question::{Answer, Fault, Question, Verdict};
use super::worker::{DEVICE_VARIABLE, Reply, Request};
use super::{TuningError, held};
use crate::codelet::worker::{ATTEMPTS, copy_of_self};
use crate::process::{self, Scratch, Session, Silence};

/// Loading gigabytes of memory or compiling may take this long beyond a candidate's own limit.
const LOADING_LIMIT: Duration = Duration::from_secs(300);

/// Is given each question's place and its answer, as it comes.
pub(super) type Answered<'a> = &'a (dyn Fn(usize, Answer) -> Result<(), TuningError> + Sync);

#[derive(Debug)]
pub(super) struct Pool(Vec<Mutex<Seat>>);

#[derive(Debug)]
struct Seat {
    device: u32,
    /// Chooses how a worker is started. It moves on when one cannot load a codelet.
    layout: usize,
    session: Option<Session>,
    scratch: Scratch,
}

impl Pool {
    pub fn new(devices: &[u32]) -> Result<Self, TuningError> {
        let seat = |device: &u32| {
            Ok(Mutex::new(Seat {
                device: *device,
                layout: 0,
                session: None,
                scratch: Scratch::new("tuning")?,
            }))
        };
        let seats = devices.iter().map(seat).collect::<Result<_, _>>();
        Ok(Self(seats.map_err(TuningError::file(env::temp_dir()))?))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Each card takes the next question as soon as it is free.
    pub fn ask(
        &self,
        questions: &[&Question],
        time_limit: Duration,
        cubins: &Path,
        answered: Answered,
    ) -> Result<(), TuningError> {
        let next = AtomicUsize::new(0);
        let work = |seat: &Mutex<Seat>| loop {
            let place = next.fetch_add(1, Ordering::SeqCst);
            let Some(&question) = questions.get(place) else {
                return Ok(());
            };
            let request = Request {
                question: question.clone(),
                cubins: cubins.into(),
            };
            let started = Instant::now();
            let verdict = held(seat).ask(&request, time_limit)?;
            let cost_s = started.elapsed().as_secs_f64();
            answered(place, Answer { verdict, cost_s })?;
        };
        std::thread::scope(|scope| {
            let seats = self.0.iter().take(questions.len());
            let threads: Vec<_> = seats.map(|seat| scope.spawn(|| work(seat))).collect();
            let mut joined = threads.into_iter().map(|thread| thread.join());
            joined.try_for_each(|ended| ended.unwrap_or_else(|p| std::panic::resume_unwind(p)))
        })
    }
}

impl Seat {
    /// A codelet's addresses may be taken in one process and free in the next.
    fn ask(&mut self, request: &Request, time_limit: Duration) -> Result<Verdict, TuningError> {
        let mut verdict = self.ask_once(request, time_limit);
        for _ in 0..ATTEMPTS {
            if matches!(verdict, Err(TuningError::NoVerdict(_))) {
                self.layout += 1;
                verdict = self.ask_once(request, time_limit);
            }
        }
        verdict
    }

    fn ask_once(
        &mut self,
        request: &Request,
        time_limit: Duration,
    ) -> Result<Verdict, TuningError> {
        let line = serde_json::to_string(request).map_err(TuningError::no_verdict)?;
        let log = self.scratch.join("log");
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let job = copy_of_self(self.layout).map_err(TuningError::no_verdict)?;
                let job = job.env(DEVICE_VARIABLE, self.device.to_string());
                job.log_to(&log).converse()?
            }
        };
        session.say(&line);
        let running_limit = time_limit.saturating_mul(request.question.timings() as u32);
        let mut is_ready = false;
        let problem = loop {
            let limit = running_limit.saturating_add(LOADING_LIMIT * u32::from(!is_ready));
            let (fault, detail) = match session.hear(limit).map(|l| serde_json::from_str(&l)) {
                Ok(Ok(Reply::Ready)) => {
                    is_ready = true;
                    continue;
                }
                Ok(Ok(Reply::Done(verdict))) => {
                    let is_spoilt = matches!(verdict, Verdict::Failed(Fault::Crashed, _));
                    self.session = (!is_spoilt).then_some(session);
                    return Ok(verdict);
                }
                Ok(Ok(Reply::Unusable(problem))) => break problem,
                Ok(Err(error)) => break format!("the worker is of another release: {error}"),
                Err(Silence::Overdue) => {
                    let limit_s = limit.as_secs_f64();
                    let detail = format!("it was ended at its time limit of {limit_s} s");
                    return Ok(Verdict::Failed(Fault::Hung, detail));
                }
                Err(Silence::Ended) => {
                    let status = session.end().map(|status| status.to_string());
                    let (status, words) = (status.unwrap_or_default(), process::log_tail(&log));
                    let detail = format!("the worker died ({status}) {words}");
                    (Fault::Crashed, detail.trim_end().to_owned())
                }
            };
            if is_ready {
                return Ok(Verdict::Failed(fault, detail));
            }
            break detail;
        };
        Err(TuningError::NoVerdict(problem))
    }
}
