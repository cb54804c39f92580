//! rocprofv3's `pc_sampling_host_trap.csv` and `pc_sampling_stochastic.csv`: a row for each sample.

use foldhash::HashMap;
use wavetap_base::words::counted;

use crate::csv_file::{CsvFile, Row};
use crate::trace::{PcSampleKey, Trace};
use crate::{Result, Skipped};

/// The `reason` of a wave that was not stalled.
const ISSUED: &str = "issued";
const UNTRACED_KERNEL: &str = "(kernel not traced)";
/// rocprofv3 leaves the cell empty, as for a sample in the runtime's own code.
const UNKNOWN_INSTRUCTION: &str = "(not decoded)";

/// The run's kernels must have been read, since a sample names only its dispatch.
pub fn read(file: CsvFile, trace: &mut Trace) -> Result<Skipped> {
    let [time, dispatch, instruction] =
        file.require_all(["Sample_Timestamp", "Dispatch_Id", "Instruction"])?;
    let [place, mask] = ["Instruction_Comment", "Exec_Mask"].map(|name| file.header.find(&[name]));
    let stall_columns = ["Wave_Issued_Instruction", "Stall_Reason"];
    let is_stochastic = stall_columns.iter().any(|name| file.header.find(&[name]).is_some());
    let stall = is_stochastic.then(|| file.require_all(stall_columns)).transpose()?;
    let launches = HashMap::from_iter(trace.kernels.iter().filter_map(|kernel| {
        let function = kernel.mangled_name.unwrap_or(kernel.name);
        Some((kernel.dispatch_id?, (kernel.work.process, Some(kernel.work.device), function)))
    }));
    let mut untraced = 0u64;
    let skipped = file.read_rows(|row| {
        if row.text(time).trim().is_empty() {
            return Err(row.damaged(time, "is empty"));
        }
        let reason = stall.map(|columns| reason(row, columns)).transpose()?;
        let launch = launches.get(&row.required_integer(dispatch)?).copied();
        let (process, device, function) = launch.unwrap_or_else(|| {
            untraced += 1;
            // rocprofv3 writes a set of files for each process.
            let process = if trace.processes.len() == 1 { 0 } else { trace.process(None) };
            (process, None, trace.names.add(UNTRACED_KERNEL))
        });
        let text = Vec::from_iter(row.text(instruction).split_whitespace()).join(" ");
        let text = Some(&*text).filter(|text| !text.is_empty());
        let key = PcSampleKey {
            process,
            device,
            function,
            instruction: trace.names.add(text.unwrap_or(UNKNOWN_INSTRUCTION)),
            place: trace.names.add(row.text(place).trim()),
            reason: reason.map(|reason| trace.names.add(&reason)),
        };
        // A mask that a spreadsheet has rounded says nothing of the lanes.
        let plain_mask = row.text(mask).trim().parse::<u64>().ok();
        let mask = plain_mask.or_else(|| row.integer(mask).ok()??.try_into().ok());
        trace.pc_samples.add(key, mask.map(|mask| mask.count_ones().into()));
        Ok(())
    })?;
    trace.warnings.extend((untraced > 0).then(|| {
        format!(
            "{} could not be joined to a kernel. Run rocprofv3 with --kernel-trace too, and import the folder that has both files.",
            counted(untraced, "PC sample")
        )
    }));
    Ok(skipped)
}

/// A wave that issued its instruction has a `Stall_Reason` too, which means nothing.
fn reason(row: &Row, [issued, stall]: [usize; 2]) -> Result<String> {
    Ok(match row.required_integer(issued)? {
        0 => row.text(stall).trim().to_ascii_uppercase(),
        _ => ISSUED.into(),
    })
}
