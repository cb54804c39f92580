//! Holds a recording of the demo's workload to everything that is known of it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use wavetap_store::{Recording, RowSink, Value};

use super::doctor::{Finding, finding, record_workload};
use crate::Result;
use crate::workload::{Api, BLOCK, ELEMENTS, KERNELS, STEPS};

struct Count(i64);

impl RowSink for Count {
    fn header(&mut self, _: &[&str]) -> io::Result<()> {
        Ok(())
    }

    fn row(&mut self, values: &[Value]) -> io::Result<()> {
        self.0 = values[0].as_i64().map_err(io::Error::other)?;
        Ok(())
    }
}

fn expect(recording: &Path, rows: &str, expected: u64) -> Result<String> {
    let mut count = Count(0);
    wavetap_store::query(
        Arc::new(Recording::open(recording)?),
        &format!("SELECT count(*) FROM {rows}"),
        &mut count,
    )?;
    let detail = format!("{} found, {expected} expected", count.0);
    if count.0 as u64 == expected { Ok(detail) } else { Err(detail.into()) }
}

pub fn check(api: Api) -> Result<Vec<Finding>> {
    let (launches, ranges) = (
        "kernels k JOIN api_calls a USING (process, correlation_id)",
        "kernels k JOIN ranges r USING (process, range_id)",
    );
    let copies = |kind| {
        format!(
            "copies WHERE kind = '{kind}' AND bytes = {} AND end_ns > start_ns",
            ELEMENTS * size_of::<f32>()
        )
    };
    let answers = [
        ("kernel names", "kernels WHERE name IN ('scale_add', 'square_root')".into(), KERNELS),
        (
            "kernel shapes",
            format!("kernels WHERE block_x = {BLOCK} AND grid_x = {}", ELEMENTS / BLOCK),
            KERNELS,
        ),
        (
            "kernels after their calls",
            format!("{launches} WHERE k.tid = a.tid AND k.start_ns > a.start_ns"),
            KERNELS,
        ),
        (
            "kernels before their waits end",
            format!(
                "{ranges} WHERE r.name = 'compute' AND k.end_ns BETWEEN k.start_ns + 1 AND r.end_ns"
            ),
            KERNELS,
        ),
        ("copies in", copies("host_to_device"), STEPS),
        ("copies out", copies("device_to_host"), STEPS),
        ("fills", copies("fill"), STEPS),
        (
            "device facts",
            "devices WHERE compute_units > 0 AND device IN (SELECT device FROM kernels)".into(),
            1,
        ),
        ("losses", "losses".to_owned(), 0),
    ];
    let (folder, ran) = record_workload(api, &[])?;
    let mut findings = vec![finding(
        format!("{api} results"),
        ran.map(|()| "the workload computed the right answer".into()),
    )];
    findings.extend(answers.map(|(name, rows, expected)| {
        finding(format!("{api} {name}"), expect(folder.path(), &rows, expected))
    }));
    if api == Api::Hip {
        let (folder, _) = record_workload(api, &["--hsa"])?;
        findings.push(finding(
            "HSA calls",
            expect(
                folder.path(),
                "(SELECT DISTINCT domain FROM api_calls WHERE domain = 'hsa')",
                1,
            ),
        ));
        findings.push(finding("HSA beside HIP", expect(folder.path(), "copies", 3 * STEPS)));
    }
    Ok(findings)
}
