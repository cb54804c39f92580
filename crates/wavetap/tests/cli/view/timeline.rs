//! The index's answers, against what SQL says of the same recording.

use serde_json::{Value, json};
use wavetap_store::schema::{Word, ranges};

use super::{Served, integer, items, span};
use crate::diff::written::write;
use crate::support::{Place, kernels, repository, sample};

const TABLES: [&str; 4] = ["kernels", "copies", "ranges", "api_calls"];

fn search(served: &Served, text: &str, from: &Value, backwards: bool) -> Value {
    served.ask(json!({ "ask": "search", "text": text, "from": from, "backwards": backwards }))
}

#[needs(samples)]
#[test]
fn two_gpus_trace_is_drawn_whole_and_a_spans_totals_are_exact() {
    let trace = sample("nsys/h100_2gpu.sqlite");
    let place = Place::new();
    place.wavetap(&["import", &trace, "-o", "rec"]).succeeds();
    let (served, events) =
        (Served::start(&place, &["rec"]), TABLES.map(|table| place.count(table)));
    assert_eq!(
        [3, 1000, 1 << 20].map(|pixels| served.drawn_events(pixels)),
        [events.iter().sum::<i64>(); 3]
    );

    // Both edges fall inside kernels.
    let middles = place.numbers("SELECT (start_ns + end_ns) / 2 FROM kernels ORDER BY start_ns");
    let (from, to) = (middles[500], middles[2000]);
    let answer = served.ask(json!({ "ask": "statistics", "span": span(from, to) }));
    for table in TABLES {
        let totals = items(&answer["tables"]).find(|totals| totals["kind"] == table).unwrap();
        let sql = format!(
            "SELECT count(*), sum(min(end_ns, {to}) - max(start_ns, {from})) FROM {table} WHERE start_ns < {to} AND end_ns > {from}"
        );
        assert_eq!(
            place.numbers(&sql),
            [integer(&totals["count"]), integer(&totals["total_ns"])],
            "{table}"
        );
    }
}

#[test]
fn search_steps_through_every_match_both_ways_and_each_kernel_leads_to_its_launch() {
    let place = Place::with(&[&kernels(), "threads", "5"]);
    let served = Served::start(&place, &["rec"]);
    assert_eq!(served.ask(json!({ "ask": "matches", "text": "TICK" }))["count"], 20);
    assert_eq!(search(&served, "t.ck", &json!("kernels.0.0"), false), Value::Null);

    let mut ids = vec![search(&served, "TICK", &json!("kernels.0.0"), false)];
    for start in place.numbers("SELECT start_ns FROM kernels ORDER BY 1") {
        let id = ids.last().unwrap();
        let kernel = served.ask(json!({ "ask": "event", "id": id }));
        let call = served.ask(json!({ "ask": "event", "id": kernel["links"][0]["id"] }));
        assert_eq!(
            (integer(&kernel["row"]["start_ns"]), &kernel["link_count"]),
            (start, &json!(1))
        );
        assert_eq!(call["row"]["name"], "clEnqueueNDRangeKernel");
        assert_eq!(call["row"]["correlation_id"], kernel["row"]["correlation_id"]);
        assert_eq!(call["links"][0]["id"], *id);
        ids.push(search(&served, "tick", id, false));
    }
    assert_eq!(ids[20], ids[0]);
    for (place, id) in (1..=20).zip(&ids) {
        assert_eq!(served.ask(json!({ "ask": "place", "text": "tick", "id": id })), place);
    }
    assert!(ids.windows(2).all(|pair| search(&served, "tick", &pair[1], true) == pair[0]));
}

#[test]
fn a_launch_is_never_joined_to_another_processs_work() {
    let place = Place::with(&[&kernels(), "fork", "4"]);
    let (served, mut id) = (Served::start(&place, &["rec"]), json!("kernels.0.0"));
    assert_eq!(
        place.numbers(
            "SELECT count(DISTINCT process), count(DISTINCT correlation_id) < 4 FROM kernels"
        ),
        [2, 1]
    );
    for _ in 0..4 {
        id = search(&served, "tick", &id, false);
        let kernel = served.ask(json!({ "ask": "event", "id": id }));
        let call = served.ask(json!({ "ask": "event", "id": kernel["links"][0]["id"] }));
        assert_eq!(
            (&kernel["link_count"], &call["row"]["process"]),
            (&json!(1), &kernel["row"]["process"])
        );
    }
}

#[test]
fn ranges_that_overlap_without_end_cost_no_more_than_their_pixels() {
    let (place, mut rows) = (Place::new(), ranges::Builder::default());
    for start_ns in 0..20_000 {
        let end_ns = Some(start_ns + 30_000);
        rows.push(ranges::Row {
            name: "request",
            kind: Word::named("start"),
            start_ns,
            end_ns,
            ..Default::default()
        });
    }
    write(&place, "rec", &mut [&mut rows]);
    let served = Served::start(&place, &["rec"]);
    let track = served.recording()["tracks"][1].take();
    let last = items(&track["lanes"]).last().unwrap();
    let drawn = served.ask(json!({ "ask": "slices", "span": span(0, 50_000), "pixels": 100, "lanes": [last["number"]] }));
    assert!(last["role"] == "crowded" && items(&drawn["lanes"][0]).count() < 100);
    assert_eq!(served.drawn_events(100), 20_001);
}

#[test]
fn a_recording_of_the_first_format_opens() {
    let (place, old) = (Place::new(), repository("tests/fixtures/recordings/format-1"));
    std::os::unix::fs::symlink(old, place.path("rec")).unwrap();
    let events = TABLES.map(|table| place.count(table));
    assert_eq!(Served::start(&place, &["rec"]).drawn_events(500), events.iter().sum::<i64>());
    place.wavetap(&["report", "rec", "-o", "report.html"]).succeeds();
}

#[test]
fn rows_that_a_flight_recorder_let_go_are_not_counted() {
    let place = Place::with(&[&kernels(), "ticks", "9"]);
    let path = place.path("rec/runs/0.json");
    let mut run: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    run["discarded_rows"] = json!({ "kernels": 4 });
    std::fs::write(path, run.to_string()).unwrap();
    let served = Served::start(&place, &["rec"]);
    assert_eq!(served.recording()["tables"][0]["rows"], 5);
    let first = search(&served, "tick", &json!("kernels.0.0"), false);
    assert_eq!(served.ask(json!({ "ask": "event", "id": first }))["row"]["dispatch_id"], 5);
}
