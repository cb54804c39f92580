use serde_json::json;
use wavetap_attribution::HostLines;
use wavetap_attribution::products::Products;
use wavetap_store::schema::{Timing, kernels};
use wavetap_store::{Recording, Run};

use super::job::{AUTOGRAD, Job, MAIN, MS, Under};
use super::{each, folded};
use crate::support::{Place, repository};

const ON_AUTOGRAD: Under = Under { tid: AUTOGRAD, python: None, range_id: None, stack: None };
const MISALIGNED: &str = "cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1";

fn model_call(job: &mut Job) -> Under {
    job.python(&[
        "<module> train.py 9",
        "_call_impl torch/nn/modules/module.py 1700",
        "forward net/model.py 20",
        "Module._call_impl torch/nn/modules/module.py 1700",
        "forward torch/nn/modules/linear.py 134",
        "linear torch/nn/functional.py 50",
    ])
}

#[test]
fn code_that_a_library_made_from_a_string_is_not_the_users() {
    let line_under = |outermost: &str, flags| {
        let mut job = Job::new();
        let frames = [outermost, "run torch/a.py 2", "made <string> 3", "launch torch/b.py 4"];
        let under = job.python(&frames);
        job.kernel(under, "add", MS, 5);
        folded(&job.write(), flags)
    };
    assert_eq!(line_under("f train.py 1", ""), ["f (train.py:1);run (torch/a.py:2);add 5"]);
    let kept = "made (<string>:3);launch (torch/b.py:4);add 5";
    assert_eq!(line_under("f <string> 1", ""), [format!("f (<string>:1);{kept}")]);
    assert_eq!(line_under("f train.py 1", "--own <string>"), [format!("f (train.py:1);{kept}")]);
}

#[test]
fn libraries_frames_fold_into_the_call_that_the_user_made() {
    let mut job = Job::new();
    let (inner, outer) = (model_call(&mut job), job.python(&["<module> train.py 9"]));
    job.kernel(inner, "gemm", MS, 700);
    job.kernel(outer, "add", 2 * MS, 300);
    let place = job.write();
    let own = "<module> (train.py:9);forward (net/model.py:20)";
    assert_eq!(
        folded(&place, ""),
        [
            "<module> (train.py:9);add 300".into(),
            format!("{own};forward (torch/nn/modules/linear.py:134);gemm 700")
        ]
    );
    assert_eq!(folded(&place, "--all-frames --kernels gemm")[0].split(';').count(), 7);
    assert_eq!(
        folded(&place, "--own functional --kernels gemm"),
        [format!("{own};linear (torch/nn/functional.py:50);gemm 700")]
    );

    let top = &place.json(&["tree", "rec"])["root"]["children"][0];
    assert_eq!(
        json!([top["total_ns"], top["own_ns"], top["launches"], top["file"]]),
        json!([1000, 300, 2, "/home/me/job/train.py"])
    );
    place.wavetap(&["tree", "rec"]).succeeds().prints(&["70.0%", "    * gemm"]);
    place.wavetap(&["tree", "rec", "--kernels", "absent"]).fails(&["matches no kernel"]);
    place.wavetap(&["tree", "rec", "--rank", "3"]).fails(&["no rank 3"]);
}

#[test]
fn with_one_call_of_backward_every_backward_kernel_is_its_own() {
    let mut job = Job::new();
    let waiting = job.in_backward(12);
    job.sample(waiting, MS);
    job.kernel(ON_AUTOGRAD, "gradient", 900 * MS, 50);
    assert_eq!(
        folded(&job.write(), ""),
        ["<module> (train.py:12);backward (torch/_tensor.py:630);gradient 50"]
    );
}

#[test]
fn with_several_calls_of_backward_a_kernel_is_of_the_one_that_was_waiting() {
    let mut job = Job::new();
    let [critic, generator] = [12, 17].map(|line| job.in_backward(line));
    job.kernel(critic, "ones", 100 * MS, 1);
    job.kernel(ON_AUTOGRAD, "first", 103 * MS, 10);
    // It is nearer to the kernel before, but a pass cannot have work before its beginning.
    job.kernel(generator, "ones", 104 * MS, 1);
    job.kernel(ON_AUTOGRAD, "second", 105 * MS, 20);
    job.sample(critic, 500 * MS);
    job.kernel(ON_AUTOGRAD, "sampled", 495 * MS, 30);
    job.kernel(ON_AUTOGRAD, "unseen", 900 * MS, 40);
    let stacks = folded(&job.write(), "--kernels first|second|sampled|unseen");
    let under = |line, kernel| {
        format!("<module> (train.py:{line});backward (torch/_tensor.py:630);{kernel}")
    };
    let unseen = "(backward pass, caller not seen);unseen 40".into();
    assert_eq!(
        stacks,
        [unseen, under(12, "first 10"), under(12, "sampled 30"), under(17, "second 20")]
    );
}

/// One step under `--operators`, after a kernel that was not traced so.
fn operators() -> Place {
    let mut job = Job::new();
    job.kernel(Under { tid: MAIN, ..Under::default() }, "untraced", MS, 9);
    let product =
        "aten::addmm, seq = 7, op_id = 3, sizes = [[1001], [1000, 64], [64, 1001], [], []]";
    let around = ["wavetap|operators on", "step", "nn.Module|(Net)", "nn.Module|head (Linear)"];
    let cast = job.ranges(MAIN, 2 * MS, &[&around[..], &[product, product]].concat());
    // Autocast's outer call of the operator launches a cast before the inner call.
    job.kernel(Under { range_id: cast.range_id.map(|id| id - 1), ..cast }, "cast", 2 * MS, 5);
    job.kernel(cast, MISALIGNED, 2 * MS + 10, 1000);
    let other = job.ranges(
        MAIN,
        3 * MS,
        &["nn.Module|other (ReLU)", "aten::relu, seq = 8, op_id = 5, sizes = [[4, 4]]"],
    );
    job.kernel(other, "relu", 3 * MS, 7);
    let backward = [
        "autograd::engine::evaluate_function: AddmmBackward0, op_id = 8",
        "AddmmBackward0, seq = 7, op_id = 9",
    ];
    let under = job.ranges(AUTOGRAD, 4 * MS, &backward);
    job.kernel(under, "gradient", 4 * MS, 300);
    job.write()
}

#[test]
fn a_backward_kernel_is_under_the_module_of_its_forward_operator() {
    let place = operators();
    let head = |kernel: &str| format!("(Net);head (Linear);{kernel}");
    let expected = [
        head("cast 5"),
        head(&format!("{MISALIGNED} 1000")),
        head("gradient 300"),
        "other (ReLU);relu 7".into(),
    ];
    assert_eq!(folded(&place, "--by module"), expected);
    assert_eq!(
        folded(&place, "--by module --whole --kernels untraced"),
        ["(no module);untraced 9"]
    );
    assert_eq!(
        folded(&place, "--by operator --shapes --kernels relu"),
        ["aten::relu [4, 4];relu 7"]
    );
    assert_eq!(
        folded(&place, "--by range,module --kernels cast"),
        ["step;(Net);head (Linear);cast 5"]
    );
    assert_eq!(place.json(&["tree", "rec", "--by", "module"])["root"]["backward_ns"], 300);
}

#[test]
fn a_product_is_rated_once_and_its_odd_size_is_named() {
    let place = operators();
    let products = &place.json(&["tree", "rec", "--by", "operator"])["products"];
    assert_eq!((each(products, "calls"), each(products, "total_ns")), (json!([1]), json!([1000])));
    assert_eq!(products[0]["flops_per_second"], 2.0 * 1000.0 * 64.0 * 1001.0 * 1e6);
    assert_eq!(products[0]["percent_of_peak_flops"].as_f64().unwrap().round(), 13.0);
    place
        .wavetap(&["tree", "rec", "--by", "module"])
        .prints(&["pad the dimension of 1,001 to 1,024 in head (Linear)"]);

    let products = Products::of(&Recording::open(&place.path("rec")).unwrap()).unwrap();
    assert_eq!(
        products.misaligned(MISALIGNED).map(|(_, odd)| (odd.dimension, odd.pad_to)),
        Some(("N", 1024))
    );
    assert!(products.misaligned("relu").is_none());
}

#[test]
fn a_convolutions_output_is_learnt_from_the_operator_that_takes_it() {
    let mut job = Job::new();
    let under = job.ranges(
        MAIN,
        MS,
        &["aten::convolution, op_id = 4, sizes = [[2, 3, 8, 8], [5, 3, 2, 2], []]"],
    );
    job.kernel(under, "fprop_f16", MS, 100);
    job.ranges(
        MAIN,
        2 * MS,
        &["aten::relu, op_id = 6, sizes = [[2, 5, 4, 4]], input_op_ids = [(4,0)]"],
    );
    assert_eq!(job.write().json(&["tree", "rec"])["products"][0]["flops"], 2.0 * 160.0 * 12.0);
}

#[test]
fn a_light_recording_gives_estimates_that_are_marked() {
    let mut job = Job::new();
    let [first, second] = [1, 2].map(|line| job.python(&[&format!("<module> train.py {line}")]));
    let launches = [
        (first, 1, 200, Some(2.0)),
        (first, 1, 500, Some(3.0)),
        (first, 9, 9000, Some(4.0)),
        (second, 1, 0, None),
    ];
    for (at, (under, threads, ns, weight)) in (1..).zip(launches) {
        let timing = Some(if weight.is_some() { Timing::Sampled } else { Timing::Untimed }.into());
        let row = kernels::Row {
            global_x: Some(threads),
            timing,
            weight,
            ..job.launch(under, "k", at * MS, ns)
        };
        job.rows.kernels.push(row);
    }
    let row = kernels::Row {
        timing: Some(Timing::Untimed.into()),
        ..job.launch(second, "rare", 9 * MS, 0)
    };
    job.rows.kernels.push(row);
    let place = job.write_as(Run { light: true, ..Run::default() });
    // The weighted mean of its size is 400, and the correction for so small a sample is 22.
    assert_eq!(
        folded(&place, "--whole"),
        ["<module> (train.py:1);k 9700", "<module> (train.py:2);k 422"]
    );
    let margins = each(&place.json(&["tree", "rec", "--whole"])["root"]["children"], "margin_ns");
    assert!(margins[0].is_null() && margins[1].as_u64() > Some(0), "{margins}");
    place.wavetap(&["tree", "rec", "--whole"]).prints(&[
        "~422 ns",
        "Times are estimates: 1 of 5",
        "1 of 5 launches have no time",
    ]);
}

#[test]
fn the_line_that_a_thread_was_at_comes_from_samples_or_else_from_its_calls() {
    let mut job = Job::new();
    let loading =
        job.python(&["<module> train.py 5", "__next__ torch/utils/data/dataloader.py 700"]);
    let computing = model_call(&mut job);
    for at in 0..20 {
        job.sample(if (2..5).contains(&at) { loading } else { computing }, at * 10 * MS);
        job.sample(Under { tid: AUTOGRAD, ..computing }, at * 10 * MS);
    }
    job.kernel(computing, "k", 305 * MS, 1);
    let place = job.write();
    let lines = HostLines::of(&Recording::open(&place.path("rec")).unwrap()).unwrap();
    let during = |spans: &[(i64, i64)]| {
        lines.during(0, MAIN, spans).unwrap().map(|it| (it.line.to_string(), it.share))
    };
    let waiting = "<module> (train.py:5), in __next__ (torch/utils/data/dataloader.py:700)";
    assert_eq!(during(&[(35 * MS, 55 * MS), (15 * MS, 36 * MS)]), Some((waiting.into(), 0.75)));
    let launching = "forward (net/model.py:20), in forward (torch/nn/modules/linear.py:134)";
    assert_eq!(during(&[(305 * MS, 305 * MS + 20)]), Some((launching.into(), 0.5)));
    assert_eq!(during(&[(20 * MS, 21 * MS)]), None);
}

#[test]
fn where_a_library_runs_the_loop_its_slow_function_is_named() {
    let innermost = |stacks: &[(usize, &[&str])]| {
        let (mut job, mut time_ns) = (Job::new(), 0);
        for &(samples, frames) in stacks {
            let trainer =
                ["<module> train.py 9", "fit torch/trainer.py 5", "run torch/trainer.py 8"];
            let under = job.python(&[&trainer, frames].concat());
            for _ in 0..samples {
                job.sample(under, time_ns);
                time_ns += 10 * MS;
            }
        }
        let place = job.write();
        let lines = HostLines::of(&Recording::open(&place.path("rec")).unwrap()).unwrap();
        lines.during(0, MAIN, &[(0, time_ns)]).unwrap().unwrap().innermost
    };
    let (next, collate) = ("__next__ torch/loader.py 7", "collate torch/batch.py 3");
    let [loading, collating] = ["__next__ (torch/loader.py:7)", "collate (torch/batch.py:3)"]
        .map(|frame| Some(frame.to_owned()));
    assert_eq!(innermost(&[(6, &[next, collate]), (4, &[next])]), collating);
    assert_eq!(innermost(&[(5, &[next, collate]), (5, &[next])]), loading);
    assert_eq!(innermost(&[(2, &[next, collate]), (1, &[])]), None);
    for plumbing in [
        "wait /usr/lib/python3.12/threading.py 1",
        "dispatch torch/_src/core.py 1",
        "timed.<locals>.run torch/batch.py 1",
    ] {
        assert_eq!(innermost(&[(9, &[next, plumbing])]), loading, "{plumbing}");
    }
    assert_eq!(innermost(&[(9, &[next, "__getitem__ data.py 4"])]), None);
}

#[test]
fn awkward_names_stay_text_in_every_format() {
    let (mut job, name) = (Job::new(), "=a;b\u{1b}[2J\n\"c");
    let under = job.ranges(MAIN, MS, &[name]);
    job.kernel(under, "k", MS, 5);
    let place = job.write();
    assert!(!place.wavetap(&["tree", "rec"]).succeeds().stdout.contains('\u{1b}'));
    assert_eq!(Vec::from_iter(folded(&place, "").iter().map(|line| line.split(';').count())), [2]);
    assert_eq!(place.json(&["tree", "rec"])["root"]["children"][0]["name"], name);
    let csv = place.wavetap(&["tree", "rec", "--format", "csv"]).succeeds().stdout;
    assert_eq!(
        csv::Reader::from_reader(csv.as_bytes()).records().next().unwrap().unwrap()[3],
        format!("'{name}")
    );
}

#[test]
fn a_recording_that_lacks_the_facts_says_how_to_get_them() {
    let old = repository("tests/fixtures/recordings/format-1");
    let wavetap =
        |words: &[&str]| Place::new().wavetap(&[words, &[old.to_str().unwrap()]].concat());
    wavetap(&["tree", "--by", "line"]).succeeds().prints(&["(no Python stack)", "--no-stacks"]);
    wavetap(&["tree", "--by", "module"]).succeeds().prints(&["record --operators"]);
    wavetap(&["allocations"]).succeeds().prints(&["record --allocations"]);
    wavetap(&["collectives"]).succeeds().prints(&["no calls of collectives"]);
    wavetap(&["source"]).fails(&["record --pc-sampling"]);
}

/// The summary adds work up in a table of 32,768 stacks, where these two need the same place.
#[test]
fn ranges_whose_stacks_take_turns_keep_their_own_work() {
    let mut job = Job::new();
    let first = job.ranges(MAIN, MS, &["first"]);
    job.last_id = first.stack.unwrap() + (32 << 10) - 1;
    let second = job.ranges(MAIN, MS, &["second"]);
    for turn in 0..3 {
        job.kernel(first, "a", MS + turn * 10_000, 700);
        job.kernel(second, "b", MS + turn * 10_000 + 5000, 300);
    }
    let ranges = &job.write().json(&["summary", "rec"])["ranges"];
    let device_ns = |name: &str| {
        let range = ranges.as_array().unwrap().iter().find(|range| range["name"] == name);
        range.unwrap()["device_ns"].clone()
    };
    assert_eq!([device_ns("first"), device_ns("second")], [2100, 900]);
}
