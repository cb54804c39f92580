//! All that the page can ask. `page/types.d.ts` describes the answers. Neither is a stable interface.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::tabs::{
    allocations, counters, diff, kernels, memory, overview, source, sql, steps, tree,
};
use crate::timeline::matches::Wanted;
use crate::timeline::slices::View;
use crate::timeline::{EventId, Span, details, search, slices, statistics};
use crate::{Cancel, Result, Viewer, json};

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Question {
    Recording,
    Slices {
        span: Span,
        pixels: u32,
        lanes: Vec<usize>,
    },
    /// The longest event of a lane in a span.
    Pick {
        span: Span,
        lane: usize,
    },
    Event {
        id: EventId,
    },
    Matches(Wanted),
    /// Where in some lanes the matches are.
    Hits {
        #[serde(flatten)]
        wanted: Wanted,
        span: Span,
        cells: u32,
        lanes: Vec<usize>,
    },
    /// Which of the matches an event is.
    Place {
        #[serde(flatten)]
        wanted: Wanted,
        id: EventId,
    },
    Search(search::Search),
    Steps {
        #[serde(deserialize_with = "json::exact")]
        process: i64,
    },
    /// Where one step's time went.
    Step {
        #[serde(deserialize_with = "json::exact")]
        process: i64,
        number: u64,
    },
    Statistics {
        span: Span,
    },
    Kernels,
    Diagnoses,
    Metrics {
        kernel: String,
    },
    Memory {
        kernel: Option<String>,
    },
    Tree(tree::Choice),
    Allocations,
    Source,
    Diff,
    Sql {
        text: String,
    },
}

impl Viewer {
    pub(crate) fn answer(&self, question: Question, cancel: &Cancel) -> Result<Value> {
        let index = &self.index;
        let mut answer = match question {
            Question::Recording => overview::recording(self)?,
            Question::Slices { span, pixels, lanes } => {
                json!(slices::of(index, View::even(span, pixels), &lanes)?)
            }
            Question::Pick { span, lane } => json!(search::pick(index, lane, span)?),
            Question::Event { id } => details::of(self, id, cancel)?,
            Question::Matches(wanted) => wanted.matches(index)?.described(),
            Question::Hits { wanted, span, cells, lanes } => {
                json!(wanted.matches(index)?.cells(index, span, cells, &lanes, cancel)?)
            }
            Question::Place { wanted, id } => {
                let matches = wanted.matches(index)?;
                json!(index.reading_ahead(|| matches.place_of(index, id, cancel))?)
            }
            Question::Search(search) => json!(index.reading_ahead(|| search.run(index, cancel))?),
            Question::Steps { process } => steps::of(self, process, steps::MOST_STEPS)?,
            Question::Step { process, number } => steps::parts(self, process, number)?,
            Question::Statistics { span } => {
                index.reading_ahead(|| statistics::of(index, span, cancel))?
            }
            Question::Kernels => kernels::rows(index).collect(),
            Question::Diagnoses => counters::diagnoses(self)?,
            Question::Metrics { kernel } => counters::metrics(self, &kernel)?,
            Question::Memory { kernel } => memory::findings(self, kernel.as_deref())?,
            Question::Tree(choice) => tree::of(self, choice)?,
            Question::Allocations => allocations::of(self)?,
            Question::Source => source::of(self)?,
            Question::Diff => diff::comparison(self)?,
            Question::Sql { text } => sql::run(&self.recording, &text, cancel)?,
        };
        json::make_exact(&mut answer);
        Ok(answer)
    }

    pub(crate) fn answer_as_bytes(&self, question: Question, cancel: &Cancel) -> Result<Vec<u8>> {
        let bytes = match question {
            // These come with every frame, so they are spared the tree of values.
            Question::Slices { span, pixels, lanes } => {
                serde_json::to_vec(&slices::of(&self.index, View::even(span, pixels), &lanes)?)
            }
            question => serde_json::to_vec(&self.answer(question, cancel)?),
        };
        self.index.limit_memory();
        Ok(bytes.expect("answers have only text keys"))
    }
}
