//! What each counter is made of, as the installed rocprofv3 defines it, or else as wavetap can.

use std::collections::{BTreeMap, BTreeSet};

use super::block;

/// By architecture and counter.
const EVENTS: &str = include_str!("../../../catalogue/amd/events.toml");
/// How the names of a counter's totals over its instances end.
const REDUCTIONS: [&str; 4] = ["_sum", "_avr", "_min", "_max"];

#[derive(Clone, PartialEq, Debug)]
pub enum Recipe {
    Event { block: String, event: u32 },
    Expression(String),
}

pub struct Definition {
    pub recipe: Recipe,
    pub description: String,
}

/// A counting register, set to one event.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Register {
    pub block: String,
    counter: String,
    pub is_accumulated: bool,
}

#[derive(Default)]
pub struct Definitions {
    /// Empty where rocprofv3's could not be read, so that nothing is known of what it lacks.
    installed: BTreeMap<String, Definition>,
    events: BTreeMap<String, u32>,
}

/// The level that a counter such as `SQ_LEVEL_WAVES_ACCUM` adds up at every cycle.
fn accumulated_level(counter: &str) -> Option<&str> {
    counter.strip_suffix("_ACCUM").filter(|it| it.starts_with("SQ_") && it.contains("_LEVEL"))
}

/// The names in an expression, each with whether it is what an `accumulate(...)` adds up.
fn operands(expression: &str) -> impl Iterator<Item = (&str, bool)> {
    let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words = words.filter(|word| !word.is_empty());
    words.clone().zip([""].into_iter().chain(words).map(|before| before == "accumulate"))
}

impl Definitions {
    pub fn new(architecture: &str, installed: BTreeMap<String, Definition>) -> Self {
        let mut all: BTreeMap<String, _> = toml::from_str(EVENTS).expect("a test reads this file");
        // A counter that is defined twice is counted twice, so none is added on a guess.
        let events = all.remove(architecture).filter(|_| !installed.is_empty());
        Self { installed, events: events.unwrap_or_default() }
    }

    /// `None` where that is unknown.
    pub fn has(&self, counter: &str) -> Option<bool> {
        (!self.installed.is_empty()).then(|| self.recipe(counter).is_some())
    }

    pub(super) fn described(&self) -> impl Iterator<Item = (&str, &str)> {
        self.installed.iter().map(|(name, definition)| (&**name, &*definition.description))
    }

    pub(super) fn supplies(&self, counter: &str) -> bool {
        !self.installed.is_empty() && self.supplied(counter).is_some()
    }

    fn recipe(&self, counter: &str) -> Option<Recipe> {
        let installed = self.installed.get(counter).map(|definition| definition.recipe.clone());
        installed.or_else(|| self.supplied(counter))
    }

    /// wavetap's definition of a counter that rocprofv3 lacks.
    fn supplied(&self, counter: &str) -> Option<Recipe> {
        if self.installed.contains_key(counter) {
            None
        } else if let Some(level) = accumulated_level(counter) {
            let recipe = Recipe::Expression(format!("accumulate({level}, HIGH_RES)"));
            (self.has(level) != Some(false)).then_some(recipe)
        } else if let Some(part) = counter.strip_suffix("_sum") {
            let is_event = matches!(self.recipe(part), Some(Recipe::Event { .. }));
            is_event.then(|| Recipe::Expression(format!("reduce({part},sum)")))
        } else {
            Some(Recipe::Event { block: block(counter)?.into(), event: *self.events.get(counter)? })
        }
    }

    /// What rocprofv3 must be told before it can count these.
    pub fn additions<'a>(
        &self,
        counters: impl IntoIterator<Item = &'a str>,
    ) -> BTreeMap<String, Recipe> {
        let mut pending: Vec<String> = counters.into_iter().map(Into::into).collect();
        let mut additions = BTreeMap::new();
        while let Some(counter) = pending.pop() {
            let Some(recipe) = self.supplied(&counter) else { continue };
            if let Recipe::Expression(expression) = &recipe {
                pending.extend(operands(expression).map(|(name, _)| name.into()));
            }
            additions.insert(counter, recipe);
        }
        additions
    }

    /// `None` if neither a definition nor the name says which it needs.
    pub(super) fn registers(&self, counter: &str) -> Option<BTreeSet<Register>> {
        if self.installed.is_empty() {
            let level = accumulated_level(counter);
            let part = level.or(REDUCTIONS.iter().find_map(|end| counter.strip_suffix(end)));
            let (block, counter) = (block(counter)?.into(), part.unwrap_or(counter).into());
            return Some([Register { block, counter, is_accumulated: level.is_some() }].into());
        }
        let (mut pending, mut seen) = (vec![(counter.to_owned(), false)], BTreeSet::new());
        let mut registers = BTreeSet::new();
        while let Some((counter, is_accumulated)) = pending.pop() {
            match self.recipe(&counter).filter(|_| seen.insert((counter.clone(), is_accumulated))) {
                Some(Recipe::Event { block, .. }) => {
                    registers.insert(Register { block, counter, is_accumulated });
                }
                Some(Recipe::Expression(expression)) => {
                    pending.extend(operands(&expression).map(|(name, is)| (name.into(), is)));
                }
                // A function, a number or a constant of the device.
                None => {}
            }
        }
        Some(registers)
    }
}
