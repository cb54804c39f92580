//! rocprofv3's files of counter definitions: reads the installed one, and writes what it lacks.
//!
//! They have one layout before rocprofiler-sdk 1.0 (ROCm 7) and another from then on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Value, json};
use wavetap_counters::plan::amd::{Definition, Definitions, Recipe};

/// Later releases have the second.
const FILES: [&str; 2] = ["counter_defs.yaml", "config.yaml"];
const ROOT: &str = "rocprofiler-sdk";
const DESCRIPTION: &str = "Defined by wavetap";

#[derive(Clone, Deserialize)]
struct Written {
    /// Only from 1.0 on.
    #[serde(default)]
    architectures: Vec<String>,
    block: Option<String>,
    event: Option<u32>,
    expression: Option<String>,
}

#[derive(Deserialize)]
struct Counter {
    name: String,
    description: Option<String>,
    definitions: Vec<Written>,
}

#[derive(Deserialize)]
struct CounterBefore1 {
    /// By lists such as `gfx90a/gfx942`.
    architectures: BTreeMap<String, Written>,
    description: Option<String>,
}

impl From<(String, CounterBefore1)> for Counter {
    fn from((name, counter): (String, CounterBefore1)) -> Self {
        let definitions = counter.architectures.into_iter().map(|(list, written)| Written {
            architectures: list.split('/').map(Into::into).collect(),
            ..written
        });
        Self { name, description: counter.description, definitions: definitions.collect() }
    }
}

impl Counter {
    fn on(self, architecture: &str) -> Option<(String, Definition)> {
        let is_here = |written: &Written| written.architectures.iter().any(|it| it == architecture);
        let written = self.definitions.into_iter().find(is_here)?;
        let recipe = match written.expression {
            Some(expression) => Recipe::Expression(expression),
            None => Recipe::Event { block: written.block?, event: written.event? },
        };
        let description = self.description.unwrap_or_default();
        let description = Vec::from_iter(description.split_whitespace()).join(" ");
        Some((self.name, Definition { recipe, description }))
    }
}

/// `None` unless all of it is understood, since a counter that was passed over would be defined again.
fn parse(text: &str) -> Option<Vec<Counter>> {
    // Unlike YAML's own, this map takes a repeated key, as rocprofv3 does.
    let mut file: BTreeMap<String, Value> = serde_norway::from_str(text).ok()?;
    if let Some(root) = file.get(ROOT) {
        return Vec::deserialize(root.get("counters")?).ok();
    }
    file.remove("schema-version");
    let counter = |(name, value)| Some((name, CounterBefore1::deserialize(value).ok()?).into());
    file.into_iter().map(counter).collect()
}

/// Where the rocprofv3 at `tool` reads them.
fn folder(tool: Option<&Path>) -> Option<PathBuf> {
    let installed =
        || Some(tool?.canonicalize().ok()?.parent()?.with_file_name("share").join(ROOT));
    env::var_os("ROCPROFILER_METRICS_PATH").map(Into::into).or_else(installed)
}

pub fn read(tool: Option<&Path>, architecture: &str) -> Definitions {
    let text =
        |folder: PathBuf| FILES.iter().find_map(|it| fs::read_to_string(folder.join(it)).ok());
    let counters = folder(tool).and_then(text).and_then(|text| parse(&text)).unwrap_or_default();
    let installed = counters.into_iter().filter_map(|counter| counter.on(architecture));
    Definitions::new(architecture, installed.collect())
}

/// Before 1.0, rocprofv3 appends this text to its own file, so it must be in block style.
pub fn write(
    additions: &BTreeMap<String, Recipe>,
    architecture: &str,
    is_before_1_0: bool,
) -> Result<String, serde_norway::Error> {
    let recipes = additions.iter().map(|(name, recipe)| match recipe {
        Recipe::Event { block, event } => (name, json!({ "block": block, "event": event })),
        Recipe::Expression(expression) => (name, json!({ "expression": expression })),
    });
    let file = if is_before_1_0 {
        Value::from_iter(recipes.map(|(name, recipe)| {
            (name, json!({ "architectures": { architecture: recipe }, "description": DESCRIPTION }))
        }))
    } else {
        let counters = Value::from_iter(recipes.map(|(name, mut recipe)| {
            recipe["architectures"] = json!([architecture]);
            json!({ "name": name, "description": DESCRIPTION, "properties": [], "definitions": [recipe] })
        }));
        json!({ ROOT: { "counters-schema-version": 1, "counters": counters } })
    };
    // That file may not end its last line.
    Ok(format!("\n{}", serde_norway::to_string(&file)?))
}
