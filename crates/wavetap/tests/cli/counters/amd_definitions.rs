//! Plans that follow the definitions of the installed rocprofv3, in the layouts of ROCm 6.4 and 7.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::amd::{THREE, calls, count};
use crate::support::{Place, ran, repository};

const VERSIONS: [&str; 2] = ["0.6.0", "1.0.0"];
/// Architectures, and their events. Each is of the block that it begins with.
const EVENTS: [(&str, &str); 5] = [
    ("gfx908/gfx942/gfx1100", "GRBM_GUI_ACTIVE SQ_WAVES"),
    ("gfx908/gfx942", "SQ_ACTIVE_INST_VALU TA_TA_BUSY"),
    (
        "gfx908",
        "SQ_THREAD_CYCLES_VALU SQ_LDS_BANK_CONFLICT TCC_HIT TCC_MISS TCC_EA_RDREQ TCC_EA_RDREQ_32B \
         TCC_EA_WRREQ TCC_EA_WRREQ_64B",
    ),
    ("gfx942", "TCC_EA0_RDREQ TCC_EA0_RDREQ_32B TCC_BUBBLE TCC_EA0_WRREQ TCC_EA0_WRREQ_64B"),
    ("gfx1100", "GL2C_HIT GL2C_MISS"),
];
const DERIVED: [(&str, &str, &str); 4] = [
    ("gfx908/gfx942", "VALUBusy", "SQ_ACTIVE_INST_VALU/reduce(GRBM_GUI_ACTIVE,max)"),
    ("gfx942", "FETCH_SIZE", "TCC_EA0_RDREQ-TCC_EA0_RDREQ_32B+TCC_BUBBLE"),
    ("gfx942", "WRITE_SIZE", "TCC_EA0_WRREQ+TCC_EA0_WRREQ_64B"),
    ("gfx1100", "L2CacheHit", "100*GL2C_HIT/(GL2C_HIT+GL2C_MISS)"),
];

/// Has the command use a stand-in rocprofv3 of that version on that GPU, which knows only the counters above.
pub fn install<'a>(
    place: &Place,
    command: &'a mut Command,
    version: &str,
    gpu: &str,
) -> &'a mut Command {
    let is_old = version.starts_with("0.");
    let entry = |(gpus, name, expression): (&str, &str, &str)| {
        let recipe = match expression {
            "" => format!("block: {}, event: 1", name.split('_').next().unwrap()),
            _ => format!("expression: '{expression}'"),
        };
        let list = gpus.replace('/', ", ");
        match is_old {
            true => format!(
                "\n{name}:\n  architectures:\n    {gpus}: {{{recipe}}}\n  description: Some"
            ),
            false => format!(
                "\n  - {{name: {name}, description: Some, definitions: [{{architectures: [{list}], {recipe}}}]}}"
            ),
        }
    };
    let start = if is_old { "schema-version: 1" } else { "rocprofiler-sdk:\n  counters:" };
    let events = EVENTS.iter().flat_map(|(gpus, all)| all.split(' ').map(|name| (*gpus, name, "")));
    let entries = String::from_iter(events.chain(DERIVED).map(entry));
    fs::write(place.path("counter_defs.yaml"), format!("{start}{entries}")).unwrap();
    command.env("ROCPROF", repository("tests/stand-ins/rocprofv3.py"));
    command.env("ROCPROFILER_METRICS_PATH", place.path("")).env("VERSION", version).env("GPU", gpu)
}

fn on(gpu: &str, version: &str, counters: &str) -> (Place, Command) {
    let place = Place::new();
    let flags = ["--architecture", gpu, "--counters", counters];
    let mut command = place.record(&flags, &["sh", "-c", THREE]);
    install(&place, &mut command, version, gpu);
    (place, command)
}

#[test]
fn derived_counters_share_a_pass_as_far_as_their_parts_fit() {
    for version in VERSIONS {
        let (place, mut command) = on("gfx942", version, "FETCH_SIZE,WRITE_SIZE,VALUBusy");
        assert!(!ran(&mut command).succeeds().stderr.contains("to judge"));
        let passes = Vec::from_iter(calls(&place).into_iter().map(|call| call["pmc"].clone()));
        assert_eq!(passes, [json!(["FETCH_SIZE", "VALUBusy"]), json!(["WRITE_SIZE"])]);
        let rows = place.json(&["analyze", "rec", "--kernels", "b", "--show", "dram_bytes"]);
        assert_eq!(rows[0]["value"], 4096.0);
    }
}

#[test]
fn what_rocprofv3_lacks_for_an_mi100_is_defined_for_it() {
    for version in VERSIONS {
        let (place, mut command) = on("gfx908", version, "speed-of-light");
        let said = ran(&mut command).succeeds().stderr;
        assert!(!said.contains("left out") && !said.contains("Unable to find"), "{said}");
        let names = place.numbers("SELECT count(DISTINCT name) FROM counters")[0];
        assert!(said.contains(&format!("{names} counters on gfx908")), "{said}");
        let extra = String::from_iter(calls(&place).iter().map(|call| call["E"].to_string()));
        assert!(extra.contains(r#""block":"SQ","event":25"#) && !extra.contains(r#""SQ_WAVES""#));
    }
}

#[test]
fn a_radeon_is_counted_with_what_rocprofv3_has_for_it() {
    let (place, mut command) = on("gfx1100", "1.0.0", "speed-of-light");
    ran(&mut command)
        .succeeds()
        .says(&["left out, since this device cannot count them: occupancy"]);
    assert_eq!(calls(&place)[0]["pmc"], json!(["L2CacheHit", "SQ_WAVES"]));
    let rows = place.json(&["analyze", "rec", "--kernels", "b", "--show", "l2_hit_rate"]);
    assert_eq!(rows[0]["value"], 2.0);

    let (_place, mut command) = on("gfx1100", "1.0.0", "valu_utilization");
    ran(&mut command).fails(&["valu_utilization cannot be counted here", "has no VALUBusy"]);
}

#[test]
fn the_definitions_are_found_beside_rocprofv3() {
    let place = Place::new();
    let mut command = count(&place, "SQ_WAVES", &[], THREE);
    install(&place, &mut command, "1.0.0", "gfx942");
    for folder in ["rocm/bin", "rocm/share/rocprofiler-sdk"] {
        fs::create_dir_all(place.path(folder)).unwrap();
    }
    fs::copy(repository("tests/stand-ins/rocprofv3.py"), place.path("rocm/bin/rocprofv3")).unwrap();
    let moved = place.path("rocm/share/rocprofiler-sdk/config.yaml");
    fs::rename(place.path("counter_defs.yaml"), moved).unwrap();
    let script = "ROCM_PATH=rocm $0 list --architecture gfx942 --format csv --kind counter SIZE";
    ran(&mut place.shell(script, &[])).succeeds().prints(&["counter,FETCH_SIZE,", "WRITE_SIZE"]);
}
