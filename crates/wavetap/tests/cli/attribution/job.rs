//! A PyTorch job's rows, as `record` writes them.

use wavetap_store::Run;
use wavetap_store::schema::{
    RangeKind, Rows, api_calls, host_samples, kernels, processes, python_frames, range_stacks,
    ranges, threads,
};

use crate::support::Place;

pub const MAIN: i64 = 1;
pub const AUTOGRAD: i64 = 2;
pub const MS: i64 = 1_000_000;

/// What a launch is made under.
#[derive(Clone, Copy, Default)]
pub struct Under {
    pub tid: i64,
    pub python: Option<i64>,
    pub range_id: Option<i64>,
    pub stack: Option<i64>,
}

#[derive(Default)]
pub struct Job {
    pub rows: Rows,
    pub last_id: i64,
}

impl Job {
    pub fn new() -> Self {
        let mut job = Self::default();
        job.rows.processes.push(processes::Row::default());
        for (tid, name) in [(MAIN, "python"), (AUTOGRAD, "pt_autograd_0")] {
            job.rows.threads.push(threads::Row { process: 0, tid, name });
        }
        job
    }

    fn id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    /// On the main thread. Each frame is `function file line`, and a file under `torch` is installed.
    pub fn python(&mut self, frames: &[&str]) -> Under {
        let python_stack_id = self.id();
        for (position, frame) in (0..).zip(frames) {
            let [function, file, line] = Vec::from_iter(frame.split(' ')).try_into().unwrap();
            let folder = match file {
                _ if file.starts_with("torch/") => "/env/lib/python3.12/site-packages/",
                _ if file.starts_with(['<', '/']) => "",
                _ => "/home/me/job/",
            };
            let (file, line) = (&format!("{folder}{file}"), line.parse().ok());
            self.rows.python_frames.push(python_frames::Row {
                process: 0,
                python_stack_id,
                position,
                function,
                file,
                line,
            });
        }
        Under { tid: MAIN, python: Some(python_stack_id), ..Under::default() }
    }

    /// The stack of a thread that is inside `backward()`, which it called from this line.
    pub fn in_backward(&mut self, line: i64) -> Under {
        let caller = format!("<module> train.py {line}");
        self.python(&[
            &caller,
            "backward torch/_tensor.py 630",
            "backward torch/autograd/__init__.py 360",
        ])
    }

    /// Ranges that nest around `start`, for under a millisecond. A module is written `domain|name`.
    pub fn ranges(&mut self, tid: i64, start: i64, names: &[&str]) -> Under {
        let (stack_id, mut range_id) = (self.id(), 0);
        for (depth, name) in (0..).zip(names) {
            let (domain, name) =
                name.split_once('|').map_or((None, *name), |(domain, name)| (Some(domain), name));
            range_id = self.id();
            let (start_ns, end_ns, kind) =
                (start - 100 + depth, Some(start + MS / 2 - depth), RangeKind::Push.into());
            self.rows.ranges.push(ranges::Row {
                process: 0,
                tid,
                name,
                depth,
                start_ns,
                end_ns,
                range_id,
                kind,
                domain,
            });
            let name = wavetap_base::names::operator(name);
            self.rows.range_stacks.push(range_stacks::Row {
                process: 0,
                stack_id,
                position: depth,
                name,
                domain,
            });
        }
        Under { tid, python: None, range_id: Some(range_id), stack: Some(stack_id) }
    }

    /// Adds the call, and gives the kernel's row to be pushed.
    pub fn launch<'a>(
        &mut self,
        under: Under,
        name: &'a str,
        start_ns: i64,
        ns: i64,
    ) -> kernels::Row<'a> {
        let (Under { tid, python: python_stack_id, range_id, stack: stack_id }, id) =
            (under, self.id());
        let (correlation_id, end_ns) = (Some(id), start_ns + 10);
        let call = api_calls::Row {
            tid,
            correlation_id,
            start_ns,
            end_ns,
            python_stack_id,
            ..Default::default()
        };
        self.rows.api_calls.push(api_calls::Row { name: "cudaLaunchKernel", ..call });
        let row = kernels::Row {
            dispatch_id: id,
            name,
            mangled_name: name,
            tid: Some(tid),
            ..Default::default()
        };
        kernels::Row {
            correlation_id,
            start_ns,
            end_ns: start_ns + ns,
            range_id,
            stack_id,
            python_stack_id,
            ..row
        }
    }

    pub fn kernel(&mut self, under: Under, name: &str, start_ns: i64, ns: i64) {
        let row = self.launch(under, name, start_ns, ns);
        self.rows.kernels.push(row);
    }

    pub fn sample(&mut self, under: Under, time_ns: i64) {
        let Under { tid, python: python_stack_id, .. } = under;
        self.rows.host_samples.push(host_samples::Row {
            process: 0,
            tid,
            time_ns,
            python_stack_id,
            duration_ns: None,
        });
    }

    pub fn write_as(self, run: Run) -> Place {
        let place = Place::new();
        crate::written::write(&place, "rec", self.rows, run);
        place
    }

    pub fn write(self) -> Place {
        self.write_as(Run::default())
    }
}
