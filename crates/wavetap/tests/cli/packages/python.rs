//! The Python package, from its source, against the executable's own answers.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::ranks::generated::{partly_captured_job, recording_of, troubled_job, usual_ranks};
use crate::support::{Place, WAVETAP, kernels, ran, repository};
use crate::view::browse;

fn python(place: &Place, wrapper: &[&str], script: &str) -> Command {
    fs::write(place.path("script.py"), script).unwrap();
    let mut command = place.command("env");
    command.args(wrapper).arg(repository("target/test-tools/bin").join("python")).arg("script.py");
    command.env("PYTHONPATH", repository("python"));
    let own = std::path::Path::new(WAVETAP).parent().unwrap().display();
    command.env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap()));
    command
}

fn printed(command: &mut Command) -> Value {
    serde_json::from_str(&ran(command).succeeds().stdout).unwrap()
}

const RANGES: &str = r#"
import asyncio, contextlib, sys, wavetap

@wavetap.range("descend")
def descend(levels):
    """Doc."""
    return 7 if levels == 0 else descend(levels - 1)

class Model:
    @wavetap.range("static")
    @staticmethod
    def double(value):
        return 2 * value

assert Model().double(2) == 4
with contextlib.suppress(TypeError):
    wavetap.range("class")(Model)
    sys.exit("a class was made a function")

@wavetap.range("items")
def items():
    yield (yield 1)

@wavetap.range("stream")
async def stream():
    with contextlib.suppress(KeyError):
        yield (yield 1)
    yield "caught"

@wavetap.range("serve")
async def serve():
    first_in, second_in, first_out = asyncio.Event(), asyncio.Event(), asyncio.Event()
    async def first():
        with wavetap.range("first"):
            first_in.set()
            await second_in.wait()
        first_out.set()
    async def second():
        await first_in.wait()
        with wavetap.range("second"):
            second_in.set()
            await first_out.wait()
    await asyncio.gather(first(), second())
    source = stream()
    assert [await anext(source), await source.asend(2), await source.athrow(KeyError()), await anext(source, 0)] == [1, 2, "caught", 0]

with contextlib.suppress(KeyError), wavetap.range("é\0\udcff"):
    assert (descend(1), descend.__name__, descend.__doc__) == (7, "descend", "Doc.")
    raise KeyError
source = items()
assert [next(source), source.send(2), next(source, 0)] == [1, 2, 0]
asyncio.run(serve())
print(*sorted({"ctypes", "pyarrow"} & set(sys.modules)))
"#;

#[test]
fn ranges_are_recorded_from_blocks_functions_generators_and_tasks() {
    let place = Place::new();
    ran(&mut python(&place, &[WAVETAP, "record", "-o", "rec"], RANGES)).succeeds();
    assert_eq!(
        place.rows("SELECT name, kind, depth FROM ranges WHERE end_ns ORDER BY end_ns"),
        [
            "static,push,0",
            "descend,push,2",
            "descend,push,1",
            r"é\x00\udcff,push,0",
            "items,start,0",
            "first,start,0",
            "second,start,0",
            "stream,start,0",
            "serve,start,0"
        ]
    );
}

#[test]
fn ranges_load_nothing_when_not_recorded() {
    let place = Place::new();
    assert_eq!(ran(&mut python(&place, &[], RANGES)).succeeds().stdout, "\n");
    ran(&mut python(&place, &[], "import wavetap\n@wavetap.range\ndef step(): pass"))
        .fails(&["a range needs a name"]);
}

#[test]
fn load_gives_the_rows_that_query_does() {
    let script = r#"
import json, sys, wavetap
print(json.dumps({path: {name: table.to_pylist() for name, table in wavetap.load(path).items()} for path in sys.argv[1:]}))"#;
    let (place, old) =
        (Place::with(&[&kernels(), "ranged"]), repository("tests/fixtures/recordings/format-1"));
    let loaded = printed(python(&place, &[], script).arg("rec").arg(&old));
    assert_eq!(loaded["rec"].as_object().unwrap().len(), wavetap_store::schema::TABLES.len());
    for (name, rows) in loaded["rec"].as_object().unwrap() {
        assert_eq!(
            *rows,
            place.json(&["query", "rec", &format!("SELECT * FROM {name}")]),
            "{name}"
        );
    }
    assert_eq!(loaded[old.to_str().unwrap()]["kernels"].as_array().unwrap().len(), 52);
}

#[test]
fn load_reads_leftovers_of_a_merge_once_and_refuses_damage() {
    let script = r#"
import json, pathlib, wavetap, pyarrow as pa, pyarrow.parquet as pq
def outcome(path="rec"):
    try:
        return wavetap.load(path).table("kernels", ["end_ns", "name"]).to_pylist()
    except wavetap.RecordingError as error:
        return str(error)
whole, files = outcome(), sorted(pathlib.Path("rec/kernels").iterdir())
pq.write_table(pa.concat_tables(map(pq.read_table, files[:3])), files[0])
results = [len(whole), outcome() == whole]
files[1].unlink()
results.append(outcome() == whole)
content = bytearray(files[3].read_bytes())
content[100] ^= 1
files[3].write_bytes(content)
results.append(outcome())
files[3].unlink()
print(json.dumps([*results, outcome(), outcome("nowhere"), outcome("script.py")]))"#;
    let place = recording_of(&usual_ranks(1));
    let results = printed(&mut python(&place, &[], script));
    let (read, refused) = results.as_array().unwrap().split_at(3);
    assert_eq!(json!(read), json!([60, true, true]));
    let reasons = [
        "45.parquet: its checksum is wrong",
        "45.parquet: it is missing",
        "not exist",
        "cannot import",
    ];
    for (error, reason) in refused.iter().zip(reasons) {
        assert!(error.as_str().unwrap().contains(reason), "{error}");
    }
}

const ANSWERS: &str = r#"
import gc, json, sys, warnings, wavetap
trace, recording = wavetap.load(sys.argv[1]), wavetap.load("rec")
def refusal(ask):
    try:
        return ask()
    except (wavetap.RecordingError, TypeError) as error:
        return str(error)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    imported = trace.query("-- A comment is no flag.\nSELECT name FROM kernels").to_pylist()
odd = recording.query("SELECT 1 AS a, '2020-01-01' AS a, 9007199254740993 AS b UNION ALL SELECT 'x', '=1', NULL")
answers = {
    "summary": recording.summary(),
    "some_steps": recording.summary(steps=range(3, 6)),
    "some_time": recording.summary(from_time=1e-5, to_time="30us"),
    "steps": recording.steps(steps=[2, 4]).to_pylist(),
    "diff": wavetap.diff(recording, sys.argv[2], fail_above=5, fail_on=["total"], whole=True),
    "tree": trace.tree(["range", "operator"], shapes=True, own=["a", "b"], whole=True),
    "imported": [imported, trace["kernels"].select(["name"]).to_pylist(), trace.summary()["kernels"]],
    "warnings": [[one.category.__name__, one.filename == __file__, str(one.message)] for one in caught][-1],
    "odd": odd.to_pydict(),
    "no_rows": recording.query("SELECT name, end_ns FROM kernels WHERE 0").column_names,
    "refusals": [
        refusal(lambda: recording.query("SELECT absent FROM kernels")),
        refusal(lambda: recording.steps(steps=99)),
        refusal(lambda: recording.summary(steps="-x")),
        refusal(lambda: recording.summary(step=3)),
    ],
}
folder = trace.path
del trace
gc.collect()
print(json.dumps({**answers, "import_is_left": folder.exists()}))
"#;

#[test]
fn summaries_steps_trees_queries_and_diffs_are_the_commands_own() {
    let (place, mut slower) = (recording_of(&usual_ranks(1)), usual_ranks(1));
    slower[0].steps *= 2;
    let (slower, trace) = (recording_of(&slower), repository("tests/fixtures/imports/kineto.json"));
    let [slower_path, trace] = [slower.path("rec"), trace].map(|path| path.display().to_string());
    let answers = printed(python(&place, &[], ANSWERS).args([&trace, &slower_path]));

    assert_eq!(answers["summary"], place.json(&["summary", "rec"]));
    assert_eq!(answers["some_steps"], place.json(&["summary", "rec", "--steps", "3-5"]));
    let some_time = place.json(&["summary", "rec", "--from", "10us", "--to", "30us"]);
    assert_eq!(answers["some_time"], some_time);
    assert_eq!(answers["steps"], place.json(&["steps", "rec", "--steps", "2,4"]));
    let gate = ["--fail-above", "5", "--fail-on", "total", "--whole", "--format", "json"];
    let diff = place.wavetap(&[&["diff", "rec", &slower_path], &gate[..]].concat());
    assert_eq!(answers["diff"], serde_json::from_str::<Value>(&diff.stdout).unwrap());
    assert_eq!(answers["diff"]["gate"]["outcome"], "failed");

    let names = place.json(&["query", &trace, "SELECT name FROM kernels"]);
    assert_eq!(
        answers["imported"],
        json!([names, names, place.json(&["summary", &trace])["kernels"]])
    );
    let flags = ["--by", "range,operator", "--shapes", "--whole"];
    assert_eq!(answers["tree"], place.json(&[&["tree", &trace], &flags[..]].concat()));
    let caveat =
        "Note: The recording was imported. Its files need not hold every event of the run.";
    assert_eq!(answers["warnings"], json!(["RecordingWarning", true, caveat]));
    assert_eq!(answers["import_is_left"], false);

    let odd =
        json!({ "a": ["1", "x"], "a:2": ["2020-01-01", "=1"], "b": [9007199254740993_i64, null] });
    assert_eq!((&answers["odd"], &answers["no_rows"]), (&odd, &json!(["name", "end_ns"])));
    let reasons =
        ["no such column: absent", "numbered from 1 to", "invalid value '-x'", "no option 'step'"];
    for (at, reason) in reasons.iter().enumerate() {
        assert!(
            answers["refusals"][at].as_str().unwrap().contains(reason),
            "{}",
            answers["refusals"]
        );
    }
}

const NOTEBOOK: &str = r#"
import json, pathlib, sys, nbclient, nbformat
from jupyter_client.manager import AsyncKernelManager
notebook = nbformat.read(sys.argv[1], as_version=4)
nbclient.NotebookClient(notebook, km=AsyncKernelManager(transport="ipc"), timeout=600, startup_timeout=600).execute(cleanup_kc=True)
outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
frames = [output.data["text/html"] for output in outputs if "text/html" in output.get("data", {})]
pathlib.Path("notebook.html").write_text("<!doctype html><meta charset=utf-8><input autofocus>" + "".join(frames))
print(*(output.get("text") or output.data["text/plain"] for output in outputs))
"#;

#[test]
fn the_example_notebook_runs_and_its_reports_work_in_their_frames() {
    let place = Place::new();
    let mut jupyter = python(&place, &["timeout", "900"], NOTEBOOK);
    jupyter.arg(repository("docs/notebook.ipynb")).env("HOME", place.path(""));
    let phrases = ["A step takes", "'name': 'forward', 'launches': 30", "A step went from"];
    ran(&mut jupyter).succeeds().prints(&phrases);
    browse(&place, "notebook", &[]);
}

const FLEET: &str = r#"
import json, sys
from distributed import Client, LocalCluster
from wavetap import fleet

if __name__ == "__main__":
    options = dict(host="127.0.0.1", dashboard_address=None, scheduler_kwargs=dict(dashboard_address="127.0.0.1:0"))
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        ask = lambda path: {"kernels": fleet.kernel_totals(path, client), "ranks": fleet.ranks(path), "stragglers": fleet.stragglers(path)}
        answers = [{key: table.to_pylist() for key, table in ask(path).items()} for path in sys.argv[1:]]
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert len(done) == 2 and all(done.values()), done
    print(json.dumps(answers))
"#;

#[test]
fn the_fleet_on_two_workers_agrees_with_the_summary() {
    let (troubled, mut many) = (troubled_job(), usual_ranks(70));
    fs::write(troubled.path("rec/kernels/4-000000000030.parquet"), "").unwrap();
    fs::write(troubled.path("rec/runs/5.json"), "").unwrap();
    many.iter_mut()
        .zip(0..)
        .for_each(|(rank, at)| (rank.compute_ns, rank.steps) = (1000 + at * at / 9, 5));
    let script = r#"for rank in 0 1 2; do RANK=$rank "$0" threads $((50 + rank * 200)); done"#;
    let places = [
        troubled,
        recording_of(&many),
        partly_captured_job(),
        Place::with(&["sh", "-c", script, &kernels()]),
    ];

    let mut fleet = python(&places[0], &["timeout", "240"], FLEET);
    let fleet = ran(fleet.args(places.iter().map(|place| place.path("rec"))));
    let fleet = fleet.succeeds().says(&["rows are left out", "4-000000000030.parquet"]);
    let answers: Vec<Value> = serde_json::from_str(&fleet.stdout).unwrap();
    assert_eq!(answers.len(), places.len());
    for (place, answer) in places.iter().zip(answers) {
        let summary = place.json(&["summary", "rec"]);
        for (list, rows) in answer.as_object().unwrap() {
            let (theirs, ours) = (rows.as_array().unwrap(), summary[list].as_array().unwrap());
            assert_eq!(theirs.len(), ours.len(), "{list}");
            for (theirs, ours) in theirs.iter().zip(ours) {
                let is_same =
                    theirs.as_object().unwrap().iter().all(|(key, value)| ours[key] == *value);
                assert!(is_same, "{theirs} and {ours}");
            }
        }
    }
}
