//! Writes out the metrics, terms and constants that formulas name.

use std::collections::BTreeMap;

use super::Error;
use super::file::File;
use crate::formula::{Formula, Names, parse};

/// Definitions that each name the next twice would otherwise grow without bound.
const MAX_PARTS: usize = 2_000;
const MAX_CHAIN: usize = 16;

/// The last definition of each name. A constant's name begins with `$`.
pub struct Linker<'a> {
    pub definitions: BTreeMap<String, (&'a File, String)>,
    spellings: BTreeMap<&'a str, &'a str>,
    /// The definitions being written out, outermost first.
    open: Vec<String>,
    used: Vec<String>,
    parts: usize,
}

impl<'a> Linker<'a> {
    pub fn new(files: &[&'a File]) -> Self {
        let (mut definitions, mut spellings) = (BTreeMap::new(), BTreeMap::new());
        for &file in files {
            let constants =
                file.constants.iter().map(|(id, text)| (format!("${id}"), text.written()));
            let terms = file.terms.iter().map(|(id, text)| (id.clone(), text.written()));
            let entries = file.metrics.iter().chain(&file.counts);
            let entries = entries.map(|(id, entry)| (id.clone(), entry.formula.clone()));
            definitions
                .extend(constants.chain(terms).chain(entries).map(|(id, text)| (id, (file, text))));
            spellings.extend(file.spellings.iter().map(|(usual, here)| (&**usual, &**here)));
        }
        Self { definitions, spellings, open: Vec::new(), used: Vec::new(), parts: 0 }
    }

    /// `text` written out, and the definitions that it used.
    pub fn link(
        &mut self,
        file: &File,
        id: &str,
        text: &str,
    ) -> Result<(Formula, Vec<String>), Error> {
        (self.open, self.parts) = (Vec::new(), 0);
        let formula = parse(text, self).map_err(|problem| {
            // After a failure, the innermost open definition is the one at fault.
            let (id, file) = match self.open.last() {
                Some(inner) => (&**inner, self.definitions[inner].0),
                None => (id, file),
            };
            Error::new(&file.origin, format!("in {id}: {problem}"))
        })?;
        Ok((formula, std::mem::take(&mut self.used)))
    }

    fn write_out(&mut self, id: &str) -> Result<Option<Formula>, String> {
        let Some((_, text)) = self.definitions.get(id) else { return Ok(None) };
        if let Some(start) = self.open.iter().position(|open| open == id) {
            return Err(format!("it needs itself: {} → {id}", self.open[start..].join(" → ")));
        }
        if self.open.len() == MAX_CHAIN || self.parts > MAX_PARTS {
            return Err("it is built of too many other definitions".into());
        }
        if !self.used.iter().any(|used| used == id) {
            self.used.push(id.into());
        }
        let (text, parts_before) = (text.clone(), self.parts);
        self.open.push(id.into());
        let formula = parse(&text, self)?;
        self.open.pop();
        self.parts = parts_before;
        formula.visit(&mut |_| self.parts += 1);
        Ok(Some(formula))
    }
}

impl Names for Linker<'_> {
    fn name(&mut self, name: &str) -> Result<Formula, String> {
        Ok(self.write_out(name)?.unwrap_or_else(|| match &self.spellings(name)[..] {
            [only] => Formula::counter(only),
            all => Formula::First(all.iter().map(|name| Formula::counter(name)).collect()),
        }))
    }

    fn constant(&mut self, name: &str) -> Result<Formula, String> {
        let recorded = Formula::Constant(name.into());
        Ok(match self.write_out(&format!("${name}"))? {
            Some(default) => Formula::First(vec![recorded, default]),
            None => recorded,
        })
    }

    fn spellings(&self, counter: &str) -> Vec<String> {
        let others = self.spellings.iter().filter_map(|(usual, here)| {
            counter.strip_prefix(usual).map(|rest| format!("{here}{rest}"))
        });
        others.chain([counter.into()]).collect()
    }
}
