//! The hardware models of `models.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wavetap_store::schema::{Space, Word};

use crate::{Error, Request, Result};

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub name: String,
    pub description: String,
    pub lanes: usize,
    /// The unit in which global memory is fetched.
    pub line_bytes: u64,
    /// What the vendor calls that unit.
    pub line_name: String,
    pub banks: u64,
    /// The width of a bank, and of a lane's share of interleaved local memory.
    pub word_bytes: u64,
    #[serde(rename = "bank_groups", skip_serializing)]
    grouping_name: String,
    #[serde(skip)]
    groupings: Vec<Grouping>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grouping {
    bytes: u64,
    #[serde(default)]
    only_loads: bool,
    /// The model's own, unless the file says otherwise.
    #[serde(default)]
    pub banks: u64,
    #[serde(rename = "groups")]
    groups_name: String,
    /// The sets of lanes that are served together.
    #[serde(skip)]
    pub groups: Vec<Vec<usize>>,
}

#[derive(Deserialize)]
struct File {
    model: Vec<Model>,
    bank_groups: HashMap<String, Vec<Grouping>>,
    groups: HashMap<String, Vec<Vec<[usize; 2]>>>,
}

/// How many lanes the file's `groups` cover.
const LANES_LISTED: usize = 32;

static MODELS: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let File { model: mut models, bank_groups, groups } =
        toml::from_str(include_str!("../models.toml")).expect("the built-in models are valid");
    for model in &mut models {
        model.groupings = bank_groups[&model.grouping_name].clone();
        for grouping in &mut model.groupings {
            grouping.banks = if grouping.banks == 0 { model.banks } else { grouping.banks };
            for half in (0..model.lanes).step_by(LANES_LISTED) {
                let lanes = |runs: &Vec<[usize; 2]>| {
                    runs.iter().flat_map(|[first, last]| half + first..=half + last).collect()
                };
                grouping.groups.extend(groups[&grouping.groups_name].iter().map(lanes));
            }
        }
    }
    models
});

impl Model {
    /// The default is first.
    pub fn all() -> &'static [Model] {
        &MODELS
    }

    pub fn named(name: &str) -> Result<&'static Model> {
        let model = MODELS.iter().find(|model| model.name.eq_ignore_ascii_case(name));
        model.ok_or_else(|| Error::UnknownModel(name.into()))
    }

    pub(crate) fn names() -> String {
        MODELS.iter().map(|model| model.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// What `needed` and `used` count in a `space`, in the singular.
    pub fn unit(&self, space: Word<Space>) -> &str {
        if space == Space::Shared { "bank pass" } else { &self.line_name }
    }

    /// How shared memory serves a request.
    pub(crate) fn grouping(&self, request: Request) -> &Grouping {
        let fits = |grouping: &&Grouping| {
            request.bytes <= grouping.bytes && (request.is_load || !grouping.only_loads)
        };
        self.groupings
            .iter()
            .find(fits)
            .or(self.groupings.last())
            .expect("every model has groupings")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_is_in_exactly_one_bank_group() {
        for model in Model::all() {
            for Grouping { bytes, groups, .. } in &model.groupings {
                let mut lanes = groups.concat();
                lanes.sort_unstable();
                assert_eq!(lanes, Vec::from_iter(0..model.lanes), "{} {bytes}", model.name);
            }
        }
    }

    #[test]
    fn an_unknown_model_lists_the_known_ones() {
        let message = Model::named("gfx1").unwrap_err().to_string();
        assert!(message.ends_with("nvidia, gfx908, gfx90a, gfx942, gfx950"), "{message}");
    }
}
