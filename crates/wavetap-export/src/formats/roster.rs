//! A run's processes, threads and devices, as the first batch describes them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::entries::Batch;

#[derive(Default)]
pub struct Process {
    pub pid: Option<i64>,
    pub host: Option<String>,
    pub rank: Option<i64>,
    pub command: Option<String>,
    /// Such as "lost 12 kernels".
    pub losses: Vec<String>,
}

#[derive(Default)]
pub struct Roster {
    pub processes: BTreeMap<i64, Process>,
    threads: HashMap<(i64, i64), String>,
    /// Other formats number devices from 0, so each has its position and its name.
    devices: HashMap<i64, (usize, Option<String>)>,
}

impl Roster {
    pub fn note(&mut self, batch: &Batch) {
        for row in &batch.processes {
            let [host, command] = [row.host, row.command].map(|text| text.get().map(String::from));
            let (pid, rank) = (row.pid.get(), row.rank.get());
            self.processes
                .insert(row.process, Process { pid, host, rank, command, losses: vec![] });
        }
        for loss in &batch.losses {
            let count = loss.count.get().map_or("some".into(), |count| count.to_string());
            let losses = &mut self.processes.entry(loss.process).or_default().losses;
            losses.push(format!("lost {count} {}", loss.kind.as_str()));
        }
        for thread in &batch.threads {
            self.threads.insert((thread.process, thread.tid), thread.name.as_str().into());
        }
        for device in &batch.devices {
            let position = self.device(device.device);
            self.devices.insert(device.device, (position, device.name.get().map(String::from)));
        }
    }

    pub fn pid(&self, process: i64) -> Option<i64> {
        self.processes.get(&process)?.pid
    }

    pub fn process_name(&self, process: i64) -> String {
        let known = self.processes.get(&process);
        let command = known.and_then(|known| known.command.clone());
        let name = command.unwrap_or_else(|| format!("process {process}"));
        match known.and_then(|known| Some((known.rank?, known.host.as_deref()))) {
            Some((rank, Some(host))) => format!("rank {rank} on {host}: {name}"),
            Some((rank, None)) => format!("rank {rank}: {name}"),
            None => name,
        }
    }

    pub fn thread_name(&self, process: i64, tid: i64) -> Option<&str> {
        self.threads.get(&(process, tid)).map(String::as_str)
    }

    /// Its position.
    pub fn device(&mut self, device: i64) -> usize {
        let next = self.devices.len();
        self.devices.entry(device).or_insert((next, None)).0
    }

    pub fn device_name(&mut self, device: i64) -> String {
        let position = self.device(device);
        match &self.devices[&device].1 {
            Some(name) => format!("GPU {position} ({name})"),
            None => format!("GPU {position}"),
        }
    }
}
