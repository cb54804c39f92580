//! Holds a recording of the demo's workload to everything that is known of it.

use crate::Result;
use crate::doctor::Finding;
use crate::trial::Trial;
use crate::workload::{Api, BLOCK, ELEMENTS, KERNELS, STEPS};

const INSPECTED_BLOCKS: u64 = 8;

fn expect(trial: &Trial, rows: &str, expected: u64) -> Result<String> {
    let found = trial.count(rows)?;
    let detail = format!("{found} found, {expected} expected");
    if found == expected { Ok(detail) } else { Err(detail.into()) }
}

pub fn check(api: Api) -> Result<Vec<Finding>> {
    let launches = "kernels k JOIN api_calls a USING (process, correlation_id)";
    let ranges = "kernels k JOIN ranges r USING (process, range_id)";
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
    let trial = Trial::record(api, &[])?;
    let results = trial.succeeded().map(|_| "the workload computed the right answer".into());
    let mut findings = vec![Finding::needed(format!("{api} results"), results)];
    for (name, rows, expected) in answers {
        findings.push(Finding::needed(format!("{api} {name}"), expect(&trial, &rows, expected)));
    }
    if api == Api::Hip {
        let trial = Trial::record(api, &["--hsa"])?;
        let domains = "(SELECT DISTINCT domain FROM api_calls WHERE domain = 'hsa')";
        findings.push(Finding::needed("HSA calls", expect(&trial, domains, 1)));
        findings.push(Finding::needed("HSA beside HIP", expect(&trial, "copies", 3 * STEPS)));
        findings.push(Finding::needed(
            "HSA queues",
            expect(&trial, "kernels WHERE registers > 0", KERNELS),
        ));
        findings.extend(check_amd_memory()?);
    }
    Ok(findings)
}

/// `square_root` reads `x` at an index that depends on what the kernels before it wrote, so a wrong count means
/// that the interpreter ran too early, or read the wrong memory.
fn check_amd_memory() -> Result<Vec<Finding>> {
    let blocks = format!("0-{}", INSPECTED_BLOCKS - 1);
    let trial = Trial::record(Api::Hip, &["--memory", "--launches", "1", "--blocks", &blocks])?;
    let unsupported = "memory_dispatches WHERE reason LIKE 'the GPU is a %'";
    if trial.count(unsupported)? > 0 {
        return Ok(vec![Finding::optional("HIP memory analysis", Err(trial.messages.into()))]);
    }
    let results =
        trial.succeeded().map(|_| "the inspected workload computed the right answer".into());
    let sites = |kernel: &str, lines_each: u64| {
        format!(
            "memory_sites WHERE kernel = '{kernel}' AND requests = {INSPECTED_BLOCKS} AND used = {lines_each} * requests"
        )
    };
    Ok(vec![
        Finding::needed("HIP results under --memory", results),
        Finding::needed(
            "HIP launches inspected",
            expect(&trial, "memory_dispatches WHERE coverage = 'full'", 2),
        ),
        Finding::needed("HIP memory findings", expect(&trial, &sites("scale_add", 2), 3)),
        Finding::needed("HIP addresses from data", expect(&trial, &sites("square_root", 32), 1)),
    ])
}
