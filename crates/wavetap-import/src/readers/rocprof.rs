//! The `results.csv` of rocprof and rocprofv2: a row for each dispatch, and a column for each counter.

use wavetap_store::schema::kernels;

use crate::Result;
use crate::csv_file::{CsvFile, Header, key};
use crate::trace::{Kernel, Shape, Span, Timing, Trace, Work};

const NAME: &[&str] = &["KernelName"];
const GPU: &[&str] = &["gpu-id"];
const NUMBERS: [&[&str]; 15] = [
    &["Index", "Dispatch_ID"],
    GPU,
    &["queue-id"],
    &["pid"],
    &["tid"],
    &["Correlation_ID"],
    &["grd", "Grid_Size"],
    &["wgr", "Workgroup_Size"],
    &["lds", "LDS_Per_Workgroup"],
    &["arch_vgpr", "vgpr"],
    &["accum_vgpr"],
    &["scr", "Scratch_Per_Workitem"],
    &["BeginNs", "Start_Timestamp"],
    &["EndNs", "End_Timestamp"],
    &["DurationNs"],
];
const UNUSED: [&str; 10] = [
    "",
    "queue-index",
    "sgpr",
    "wave_size",
    "fbar",
    "sig",
    "obj",
    "DispatchNs",
    "CompleteNs",
    "Kernel_ID",
];

/// How the names of AMD's counters begin: by their block, or as the derived ones do. Any other
/// column may be a user's own, such as a remark.
const COUNTER_STARTS: &str = "SQ_ SQC_ TA_ TD_ TCP_ TCC_ TCA_ GRBM_ CPC_ CPF_ SPI_ GDS GL1C_ GL2C_ VALU SALU MFMA \
    SFETCH VFETCH VWRITE FLAT LDS L2CACHE MEMUNIT MEMWRITES ALUSTALLED WAVEFRONTS GPUBUSY GPU_UTIL FETCH WRITE \
    OCCUPANCY MEANOCCUPANCY MAX_WAVE";

pub fn is_header(header: &Header) -> bool {
    header.find(NAME).is_some() && header.find(&["gpu-id", "BeginNs"]).is_some()
}

/// A block's counter is given back its own letter case. `None` for a column that is no counter.
fn counter_name(title: &str) -> Option<String> {
    let upper = title.to_ascii_uppercase().replace(' ', "_");
    let start = COUNTER_STARTS.split_whitespace().find(|start| upper.starts_with(start));
    match (start, upper.rsplit_once('_')) {
        // wavetap writes this layout on NVIDIA's GPUs too.
        _ if title.contains("__") => Some(title.into()),
        (None, _) => None,
        (Some(start), _) if !start.ends_with('_') => Some(title.into()),
        (_, Some((stem, end @ ("SUM" | "AVR" | "MIN" | "MAX")))) => {
            Some(format!("{stem}_{}", end.to_ascii_lowercase()))
        }
        _ => Some(upper),
    }
}

pub fn read(file: CsvFile) -> Result<Trace> {
    let (path, name) = (file.path.clone(), file.require(NAME)?);
    let (mut trace, numbers) = (Trace::new(&[&path]), NUMBERS.map(|names| file.header.find(names)));
    let (mut counters, unused) = (Vec::new(), UNUSED.map(key));
    // Whatever rocprof was asked to count is between these columns, a user's own metrics too.
    let between = file.header.find(&["obj"]).zip(file.header.find(&["DispatchNs"]));
    let mut other_metrics = Vec::new();
    for (column, title) in file.header.names.iter().enumerate() {
        if column == name || numbers.contains(&Some(column)) || unused.contains(&key(title)) {
            continue;
        }
        match counter_name(title) {
            Some(name) => counters.push((column, trace.names.add(&name))),
            None if between.is_some_and(|(first, last)| (first..last).contains(&column)) => {
                other_metrics.push((column, trace.names.add(title)));
            }
            None => trace.warnings.push(format!(
                "the column `{title}` was not read, because its name does not look like a counter's."
            )),
        }
    }
    let skipped = file.read_rows(|row| {
        let [dispatch_id, device, queue, pid, tid, correlation_id, rest @ ..] =
            row.integers(numbers)?;
        let [
            threads,
            block_threads,
            shared_bytes,
            registers,
            matrix_registers,
            scratch_bytes,
            start,
            end,
            duration,
        ] = rest;
        let (span, timing) = match (Span::if_timed(start, end)?, duration) {
            ((_, Some(_untimed)), Some(duration @ 1..)) => {
                (Span::new(0, duration)?, Some(Timing::DurationOnly.into()))
            }
            (known, _) => known,
        };
        let values =
            counters.iter().map(|&(column, _)| row.real(column)).collect::<Result<Vec<_>>>()?;
        let [global, block] =
            [threads, block_threads].map(|size| Shape::sizes([size, Some(1), Some(1)]));
        let shape = Shape {
            global,
            block,
            shared_bytes,
            registers,
            matrix_registers,
            scratch_bytes,
            ..Shape::default()
        };
        let (process, device, queue) =
            (trace.process(pid), device.unwrap_or(0), queue.unwrap_or(0));
        let kernel = Kernel {
            work: Work { process, device, queue, span, correlation_id, tid, graph: [0; 2] },
            dispatch_id,
            name: trace.names.add(&row.kernel_name(name)?),
            mangled_name: None,
            shape: trace.shapes.add(shape),
            timing,
        };
        let kernel = trace.add_kernel(kernel);
        counters
            .iter()
            .zip(values)
            .for_each(|(&(_, name), value)| trace.add_counter(kernel, name, value));
        for &(column, name) in &other_metrics {
            match row.real(column) {
                Ok(None) => {}
                Ok(value) => trace.add_counter(kernel, name, value),
                Err(_) => trace.leave_out("values that are text", 1),
            }
        }
        Ok(())
    })?;
    trace.lose(&kernels::TABLE, &path, skipped);
    Ok(trace)
}
