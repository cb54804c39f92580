//! The page as one file, with its answers built in and cut down until they fit.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wavetap_attribution::tree::Level;
use wavetap_store::schema::{kernels, python_frames, range_stacks};

use crate::index::{Kind, rows_in};
use crate::question::Question;
use crate::tabs::{steps, tree};
use crate::timeline::slices::{self, MOST_PIXELS, View};
use crate::timeline::{Span, tracks};
use crate::{Cancel, Result, Viewer, assets, json};

/// Under 5 MB, however those are counted.
const MOST_BYTES: usize = 4_900_000;
const TIMELINE_BYTES: usize = 2_400_000;
const MOST_LANES: usize = 240;
const FIRST_PIXELS: u32 = 64;
/// The longest kernels have their own metrics and heatmaps.
const DETAILED_KERNELS: usize = 40;
/// The examples of this many items of advice are kept in detail, as the typical step is.
const DETAILED_ADVICE: usize = 3;
/// Of all processes together.
const MOST_STEPS: usize = 3000;
const MOST_PROCESSES_WITH_STEPS: usize = 32;
/// Listing steps reads every event, which would take a long job's report far longer than all the rest.
const MOST_KERNELS_IN_STEPS: u64 = 2_000_000;
/// Each tree reads them all again.
const MOST_KERNELS_IN_TREES: u64 = 500_000;
const MOST_TEXT_CHARS: usize = 20_000;

/// JSON that cannot end the script element that it is in.
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// Cuts lists of rows to `rows`, and texts to `chars`. A cut text ends in a digest of the whole, so
/// that names which differed still do.
fn cut(value: &mut Value, rows: usize, chars: usize) {
    match value {
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(chars) {
                *text = format!("{}… ({:08x})", &text[..end], crc32fast::hash(text.as_bytes()));
            }
        }
        Value::Array(items) => {
            if items.first().is_some_and(|first| first.is_object() || first.is_string()) {
                items.truncate(rows);
            }
            items.iter_mut().for_each(|item| cut(item, rows, chars));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| cut(field, rows, chars)),
        _ => {}
    }
}

/// Any answer that quotes source code has its lines in a list called `source`.
fn each_excerpt(value: &mut Value, visit: &mut dyn FnMut(&mut Vec<Value>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_excerpt(item, visit)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| match field {
            Value::Array(lines) if key == "source" => visit(lines),
            field => each_excerpt(field, visit),
        }),
        _ => {}
    }
}

/// One tab's failure, as on a rank's damaged file, is shown in that tab and spares the rest of the report.
fn or_failure(answer: Result<Value>) -> Value {
    answer.unwrap_or_else(|error| json!({ "failure": error.to_string() }))
}

impl Viewer {
    /// The first lanes of the tracks that there is room for, the device's work first.
    fn reported_lanes(&self) -> Vec<usize> {
        let tracks = tracks::each(&self.index);
        let lanes = tracks
            .flat_map(|(first, lanes)| (0..lanes.len()).map(move |depth| (depth, first + depth)));
        let mut lanes: Vec<_> = lanes.collect();
        lanes.sort_unstable();
        lanes.into_iter().take(MOST_LANES).map(|(_, number)| number).collect()
    }

    /// What the overview's links show of the timeline, with some room around each.
    fn close_ups(&self) -> Vec<Span> {
        let advice = self.index.summary["advice"].as_array().into_iter().flatten();
        let examples = advice
            .filter_map(|item| item["example_ns"][0].as_i64().zip(item["example_ns"][1].as_i64()));
        let widened = |(start, end): (i64, i64)| {
            let room = end.abs_diff(start) / 2;
            Span {
                start: start.saturating_sub_unsigned(room),
                end: end.saturating_add_unsigned(room),
            }
        };
        examples.take(DETAILED_ADVICE).chain(self.index.typical_step).map(widened).collect()
    }

    /// The whole recording at the finest resolution that fits.
    fn reduced_timeline(&self, lanes: &[usize]) -> Result<Value> {
        let Some((start, end)) = self.index.extent() else { return Ok(Value::Null) };
        let (mut pixels, mut best) = (FIRST_PIXELS, Value::Null);
        let close_ups = &self.close_ups();
        while pixels <= MOST_PIXELS {
            let view = View { span: Span { start, end }, pixels, close_ups };
            let slices = slices::of(&self.index, view, lanes)?;
            let cell_ns = slices.is_merged.then(|| end.abs_diff(start) / u64::from(pixels));
            let reduced = json!({ "lanes": lanes, "cell_ns": cell_ns, "slices": slices });
            if embedded(&reduced).len() > TIMELINE_BYTES {
                break;
            }
            best = reduced;
            match cell_ns {
                Some(_) => pixels *= 2,
                None => break,
            }
        }
        Ok(best)
    }

    /// Those of the process that stands for the job, and of as many others as there is room for.
    fn reported_steps(&self) -> Result<Value> {
        let Some(chief) = self.index.summary["steady"]["process"].as_i64() else {
            return Ok(json!([]));
        };
        let kernels = self.index.lanes.iter().filter(|lane| lane.kind == Kind::Kernels);
        let others = BTreeSet::from_iter(kernels.filter_map(|lane| lane.key.process));
        let mut kernels = 0;
        let processes = [chief].into_iter().chain(others.into_iter().filter(|&id| id != chief));
        let processes =
            Vec::from_iter(processes.take(MOST_PROCESSES_WITH_STEPS).take_while(|&id| {
                kernels += self.index.kernel_lanes(id).map(|lane| lane.root.count).sum::<u64>();
                kernels <= MOST_KERNELS_IN_STEPS
            }));
        let typical_start = self.index.typical_step.map(|(start, _)| start);
        let mut all = Vec::new();
        for &process in &processes {
            // Of several ranks, one that is damaged is passed over: the summary names it.
            let Ok(listed) = steps::of(self, process, MOST_STEPS / processes.len()) else {
                continue;
            };
            let mut each = listed["steps"].as_array().into_iter().flatten();
            let typical =
                each.find(|step| process == chief && step["start"].as_i64() == typical_start);
            let explained = match typical.and_then(|step| step["number"].as_u64()) {
                Some(number) => {
                    json!({ "number": number, "parts": steps::parts(self, process, number)? })
                }
                None => Value::Null,
            };
            all.push(json!({ "process": process, "listed": listed, "explained": explained }));
        }
        let mut all = all.into();
        json::make_exact(&mut all);
        Ok(all)
    }

    /// The default one first, and then one for each other level.
    fn reported_trees(&self) -> Result<Value> {
        let recording = &self.recording;
        let has_stacks =
            [&python_frames::TABLE, &range_stacks::TABLE].map(|it| recording.has_rows(it));
        if !has_stacks.contains(&true)
            || rows_in(recording, &kernels::TABLE) > MOST_KERNELS_IN_TREES
        {
            return Ok(json!([]));
        }
        let ask = |by| {
            self.answer(
                Question::Tree(tree::Choice { by, ..Default::default() }),
                &Cancel::default(),
            )
        };
        let mut trees = vec![ask(None)?];
        for level in Level::ALL.map(Level::word) {
            if trees[0]["by"] != level {
                trees.push(ask(Some(level.into()))?);
            }
        }
        Ok(trees.into())
    }

    fn answers(&self, lanes: &[usize]) -> Result<Value> {
        let ask = |question| self.answer(question, &Cancel::default());
        let (mut recording, kernels) = (ask(Question::Recording)?, ask(Question::Kernels)?);
        keep_tracks_of(&mut recording, lanes);
        let mut details = Vec::new();
        for kernel in kernels.as_array().into_iter().flatten().take(DETAILED_KERNELS) {
            let name = kernel["name"].as_str().unwrap_or_default();
            let longest = serde_json::from_value(kernel["longest"].clone()).ok();
            details.push(json!({
                "kernel": name,
                "metrics": ask(Question::Metrics { kernel: name.into() })?,
                "memory": ask(Question::Memory { kernel: Some(name.into()) })?,
                // A flight recorder may have let its row go by now.
                "event": longest.and_then(|id| ask(Question::Event { id }).ok()),
            }));
        }
        Ok(json!({
            "recording": recording,
            "kernels": kernels,
            "details": details,
            "diagnoses": ask(Question::Diagnoses)?,
            "memory": ask(Question::Memory { kernel: None })?,
            "diff": ask(Question::Diff)?,
            "steps": self.reported_steps()?,
            "trees": or_failure(self.reported_trees()),
            "allocations": or_failure(ask(Question::Allocations)),
            "source": or_failure(ask(Question::Source)),
            "lane_count": self.index.lanes.len(),
        }))
    }

    /// One HTML file that loads nothing else, and how many lines of source code it holds.
    pub fn report(&self, with_source: bool) -> Result<(String, usize)> {
        let mut lanes = self.reported_lanes();
        let mut timeline = self.reduced_timeline(&lanes)?;
        // Only long and ever different names make the coarsest timeline too large.
        while timeline.is_null() && !lanes.is_empty() {
            lanes.truncate(lanes.len() / 2);
            timeline = self.reduced_timeline(&lanes)?;
        }
        let (mut answers, timeline) = (self.answers(&lanes)?, embedded(&timeline));
        if !with_source {
            each_excerpt(&mut answers, &mut Vec::clear);
        }
        let text: String = self.index.summary_text.chars().take(MOST_TEXT_CHARS).collect();
        let (mut rows, mut chars) = (4096, 4096);
        loop {
            let mut shorter = answers.clone();
            cut(&mut shorter, rows, chars);
            let is_cut = shorter != answers;
            shorter["most_rows"] = json!(is_cut.then_some(rows));
            let page = assets::standalone(&text, &embedded(&shorter), &timeline);
            if page.len() <= MOST_BYTES || rows == 0 {
                let mut lines = BTreeSet::new();
                each_excerpt(&mut shorter, &mut |excerpt| {
                    lines.extend(excerpt.iter().map(Value::to_string))
                });
                return Ok((page, lines.len()));
            }
            (rows, chars) = (rows / 2, (chars / 2).max(128));
        }
    }
}

/// Leaves out other lanes, and the tracks, processes and threads that then have none.
fn keep_tracks_of(recording: &mut Value, lanes: &[usize]) {
    fn retain(list: &mut Value, keep: impl FnMut(&mut Value) -> bool) {
        if let Some(items) = list.as_array_mut() {
            items.retain_mut(keep);
        }
    }
    let (mut processes, mut threads) = (Vec::new(), Vec::new());
    retain(&mut recording["tracks"], |track| {
        retain(&mut track["lanes"], |lane| lanes.iter().any(|number| lane["number"] == *number));
        let is_kept = track["lanes"].get(0).is_some();
        if is_kept {
            processes.push(track["process"].clone());
            threads.push((track["process"].clone(), track["place"].clone()));
        }
        is_kept
    });
    retain(&mut recording["processes"], |row| processes.contains(&row["process"]));
    retain(&mut recording["threads"], |row| {
        threads.iter().any(|(process, tid)| (process, tid) == (&row["process"], &row["tid"]))
    });
}
