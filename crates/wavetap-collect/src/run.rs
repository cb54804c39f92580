//! One run of the command, from launch until all that it published has been encoded.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use wavetap_base::{secrets, text};
use wavetap_store::Job;
use wavetap_wire::counting::Counting;
use wavetap_wire::{COLLECTOR_VARIABLE, Settings, Unrecorded};

use crate::capture::Director;
use crate::capture::control::{Identity, Server};
use crate::chooser::{Chooser, Purpose};
use crate::decode::Pass;
use crate::descendants::Descendants;
use crate::drain::Drain;
use crate::encoder::Encoder;
use crate::host_clock::{HostClock, Reading};
use crate::hosts::create_recording;
use crate::lookout::Lookout;
use crate::meeting::Meeting;
use crate::sampling::SamplerProcess;
use crate::signals::Signals;
use crate::supervise::Ended;
use crate::{Error, Options, backlog, inherited, launch, supervise};

/// Demangling recurses deeply.
const ENCODER_STACK_BYTES: usize = 32 << 20;

/// The recording is left open, for later passes to add to. Unless `is_last`, the command will be run again.
///
/// Once the command has started, only a bug is an error: wavetap does without what it cannot have.
pub fn run(
    options: &Options,
    (pass, is_last): (Pass, bool),
    output: &Path,
    signals: &Signals,
) -> Result<(Encoder, ExitStatus), Error> {
    let counting = options.settings.counting.clone();
    let counting = counting.map(|any| Counting { counters: pass.counters.clone(), ..any });
    let settings =
        Settings { counting, selection: options.choice.selection(), ..options.settings.clone() };
    let capture = options.capture.clone();
    let (meeting, listener, control) =
        Meeting::open(&settings, &capture.triggers).map_err(Error::PrivateFolder)?;
    let chooser =
        Purpose::of(&settings).map(|purpose| Chooser::start(&options.choice, purpose, &meeting));
    let chooser = chooser.transpose()?;

    let is_rerun = pass.is_rerun();
    let job = Job::from_environment().filter(|_| !is_rerun);
    let sampling = options.sampling.as_ref().filter(|_| !is_rerun);
    let sampler = sampling.map(|request| SamplerProcess::start(request, signals)).transpose()?;
    let command = text::command_line(options.command.iter().map(|argument| argument.as_bytes()));
    let recording = std::path::absolute(output)?;
    let (writer, mut run, shift_ns) =
        create_recording(output, job.as_ref(), secrets::masked(&command).into())?;

    let clock = settings.clock;
    let first_reading = Reading::take(clock);
    run.start_ns = first_reading.ns + shift_ns;
    run.inspects_memory = settings.memory.is_some();
    run.light = settings.light.is_some();
    run.control = meeting.control_socket().to_str().map(String::from);
    // So that `ctl` can find the run as soon as the command has started.
    let _ = writer.replace_run(&run);

    let (errands, inbox) = mpsc::channel();
    let director = Director::new(&capture, inbox, wavetap_wire::paused_marker(meeting.agents()));
    let descendants = Descendants::before_command(&options.agent);
    let child = match launch::spawn(options, is_rerun, meeting.agents(), signals) {
        Ok(child) => child,
        Err(error) => {
            writer.discard();
            return Err(error);
        }
    };
    inherited::release(|number| {
        if number == libc::STDOUT_FILENO { options.prints_results } else { !is_last }
    });
    if !is_rerun {
        tell_enclosing_run(options, &recording);
    }

    let identity = Identity { recording: recording.into(), run: writer.run_number() };
    let (can_pause, requests) = (Purpose::of(&settings).is_none(), errands.clone());
    let (sender, receiver) =
        backlog::channel(output, capture.keep.is_none_or(|keep| keep.bytes.is_none()));
    let warnings =
        [options.warnings.clone(), launch::injection_variables(&options.agent).1].concat();
    let observer = options.observer.clone();
    let encoding = Encoding::start(move || {
        let clock = HostClock::calibrate(clock, first_reading, shift_ns);
        let mut encoder = Encoder::new(writer, run, clock, Some(&settings), pass, warnings);
        encoder.output().observer = observer;
        encoder.capturing(capture, errands).run(receiver, sampler)
    });
    let descendants = descendants.map(|all| all.of_command(child.as_raw_nonzero().get() as u32));
    let needed = [options.agent.clone(), wavetap_wire::socket_path(meeting.agents())];
    let lookout = Lookout::start(descendants, needed, options.restore_agent);
    let server = Server::start(control, identity, can_pause, requests);
    let drain = Drain::new(listener, sender, director, clock);
    let mut ended = supervise::until_ended(child, drain, lookout, signals, options.wait_for);
    ended.unrecorded.extend(Unrecorded::all_told(meeting.agents()));
    drop((server, meeting));

    let status = ended.status;
    let mut encoder = encoding.finish().ok_or(Error::EncoderPanicked(status))?;
    encoder.note_end(Ended { at_ns: ended.at_ns + shift_ns, ..ended });
    let choice_warnings = chooser.map(|chooser| chooser.finish(encoder.any_chosen()));
    encoder.warnings.extend(choice_warnings.into_iter().flatten());
    Ok((encoder, status))
}

/// The innermost `wavetap record` gets the program, so the one around it lacks it.
fn tell_enclosing_run(options: &Options, recording: &Path) {
    let Some((folder, program)) = env::var_os(COLLECTOR_VARIABLE).zip(options.command.first())
    else {
        return;
    };
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy().into();
    let why =
        format!("ran under another `wavetap record`, which wrote it to {}", recording.display());
    let _ = Unrecorded { name, why }.tell(folder.as_ref());
}

/// The encoder's work: on a thread of its own or, if `ulimit -u` allows none, once the command has ended.
enum Encoding {
    Beside(thread::JoinHandle<Option<Encoder>>),
    Afterwards(Box<dyn FnOnce() -> Option<Encoder>>),
}

impl Encoding {
    fn start(work: impl FnOnce() -> Encoder + Send + 'static) -> Self {
        let work = Arc::new(Mutex::new(Some(work)));
        let work = move || Some(work.lock().ok()?.take()?());
        let thread = thread::Builder::new().name("encoder".into()).stack_size(ENCODER_STACK_BYTES);
        thread.spawn(work.clone()).map_or_else(|_| Self::Afterwards(Box::new(work)), Self::Beside)
    }

    /// `None` if it panicked.
    fn finish(self) -> Option<Encoder> {
        let thread = match self {
            Self::Beside(thread) => thread,
            Self::Afterwards(work) => return work(),
        };
        let waiting_since = Instant::now();
        while !thread.is_finished() {
            if waiting_since.elapsed() > Duration::from_secs(2) {
                crate::tell("the command has ended; still writing what it recorded");
                break;
            }
            thread::sleep(Duration::from_micros(500));
        }
        thread.join().ok()?
    }
}
