//! PyTorch's own traces.

use std::fs;

use serde_json::json;
use wavetap_attribution::HostLines;
use wavetap_store::Recording;

use super::{each, folded};
use crate::support::{Place, repository, sample};

fn imported(path: &str) -> Place {
    let place = Place::new();
    place.wavetap(&["import", path, "-o", "rec"]).succeeds();
    place
}

fn small_trace() -> String {
    repository("tests/fixtures/imports/kineto_details.json").to_str().unwrap().into()
}

#[test]
fn python_calls_give_stacks_and_what_the_host_was_doing() {
    let place = imported(&small_trace());
    assert_eq!(
        folded(&place, "--whole --by line,module --kernels gradient"),
        ["<module> (train.py:3);backward (torch/_tensor.py:570);Linear_0;gradient 30000"]
    );
    assert_eq!(place.numbers("SELECT sum(duration_ns) FROM host_samples"), [1_000_000]);
    let lines = HostLines::of(&Recording::open(&place.path("rec")).unwrap()).unwrap();
    let found = lines.during(1, 100, &[(1_100_000, 1_300_000)]).unwrap().unwrap();
    assert_eq!(
        (found.line.call.as_deref(), found.share),
        (Some("__next__ (torch/utils/data/dataloader.py:700)"), 1.0)
    );
}

#[test]
fn memory_events_give_the_peak_and_the_state_at_a_failure() {
    let place = imported(&small_trace());
    let pool = &place.json(&["allocations", "rec"])["pools"][0];
    assert_eq!(each(&pool["holders"], "bytes"), json!([3000, 2000, 500]));
    assert_eq!(each(&pool["holders"], "operator"), json!(["MmBackward0", "aten::mm", null]));
    assert_eq!(each(&pool["holders"], "is_from_before"), json!([false, false, true]));
    place.wavetap(&["allocations", "rec"]).prints(&[
        "Peak: 5.50 kB",
        "<module> (train.py:3) asked for 5.00 kB, with 3.50 kB in use",
        "expandable_segments",
        "host memory events",
    ]);
}

#[test]
fn two_ranks_traces_show_which_came_last() {
    let (place, trace) = (Place::new(), fs::read_to_string(small_trace()).unwrap());
    let other = trace
        .replace("ank\": 0", "ank\": 1")
        .replace("\"ts\": 1830, \"dur\": 10", "\"ts\": 1830, \"dur\": 4");
    fs::write(place.path("rank1.json"), other).unwrap();
    place.wavetap(&["import", &small_trace(), "rank1.json", "-o", "rec"]).succeeds();
    assert_eq!(
        place.rows("SELECT operation, bytes, element_type, group_id, rank_in_group, correlation_id FROM collectives"),
        ["reduce_scatter,4000,float32,0,0,3", "reduce_scatter,4000,float32,0,1,3"]
    );
    let report = place.json(&["collectives", "rec"]);
    assert_eq!(
        (each(&report["ranks"], "rank"), each(&report["ranks"], "wait_ns")),
        (json!([1, 0]), json!([0, 6000]))
    );
    assert_eq!(report["exchanges"][0]["bus_bytes_per_second"], 1e9);
}

/// The figures are those that the program itself printed, and that the trace's own events give.
#[needs(samples)]
#[test]
fn a_real_gpt_leads_from_its_top_kernel_to_its_output_layer() {
    let place = imported(&sample("kineto/h100_gpt_shapes_stacks_memory.json.gz"));
    assert_eq!(place.json(&["allocations", "rec"])["peak_bytes"], 5_414_578_688i64);

    let tree = place.json(&["tree", "rec", "--by", "module", "--whole"]);
    let all = "SELECT sum(end_ns - start_ns) FROM (SELECT start_ns, end_ns FROM kernels UNION ALL SELECT start_ns, end_ns FROM copies)";
    assert_eq!(tree["root"]["total_ns"], place.numbers(all)[0]);
    let products = json!(tree["products"].as_array().unwrap()[..3]);
    assert_eq!(products[0]["shapes"], json!([[4096, 768], [768, 50257]]));
    assert_eq!((products[0]["flops_per_second"].as_f64().unwrap() / 1e12).round(), 96.0);
    assert_eq!(each(&products, "modules"), json!([["Linear_0"], ["Linear_0"], ["Linear_0"]]));
    assert_eq!(each(&products, "is_backward"), json!([false, true, true]));
    assert_eq!(each(&each(&products, "misalignment"), "pad_to"), json!([50304, 50304, 50304]));

    let top = folded(&place, "--kernels tn_align1");
    assert!(
        top[0]
            .starts_with("<module> (gpt.py:24);forward (transformers/models/gpt2/modeling_gpt2.py"),
        "{top:?}"
    );
    let first_kernel = place.numbers("SELECT min(start_ns) FROM kernels")[0];
    let lines = HostLines::of(&Recording::open(&place.path("rec")).unwrap()).unwrap();
    let start = place.numbers("SELECT min(time_ns) FROM host_samples")[0];
    let idle = lines.during(1, 1373, &[(start, first_kernel)]).unwrap().unwrap();
    assert!(idle.line.call.unwrap().starts_with("__next__ (torch/utils/data/dataloader.py"));
}

#[needs(samples)]
#[test]
fn real_recordings_give_steady_steps_and_products_as_the_summary_does() {
    let place = Place::new();
    let tree = place.json(&["tree", &sample("recordings/gpt_train"), "--steps", "11-12"]);
    assert_eq!(each(&tree["root"]["children"], "name"), json!(["step"]));
    let tree = place.json(&["tree", &sample("recordings/gpt_operators")]);
    assert_eq!((&tree["by"], &tree["steps"]), (&json!(["operator"]), &json!(4)));
    let products = tree["products"].as_array().unwrap().iter();
    let mut layers = products.filter(|product| product["operator"] == "aten::addmm").peekable();
    assert!(layers.peek().is_some() && layers.all(|product| product["calls"] == 6 * 4));
}

#[needs(samples)]
#[test]
fn on_rocm_kernels_and_memory_events_are_of_one_gpu() {
    let place = imported(&sample("kineto/mi300_bert.json.gz"));
    assert_eq!(place.rows("SELECT name FROM devices"), ["AMD Instinct MI300X VF"]);
    let products = &place.json(&["tree", "rec", "--by", "operator"])["products"];
    assert!(products[0]["percent_of_peak_flops"].is_f64(), "{products}");
}
