//! The arguments of a `cpu_op` event: its sequence number and its inputs.

use crate::json::Json;
use crate::trace::{Operator, Range, Trace};

const KEYS: [&str; 5] =
    ["Sequence number", "Input Dims", "Input type", "Concrete Inputs", "Collective name"];

/// Adds the details of the operator that `range` is. Returns whether it is a call of a collective.
pub fn add(trace: &mut Trace, range: &Range, arguments: Json) -> bool {
    // The range is of use even if its details cannot be read.
    let [sequence, shapes, types, scalars, collective] = arguments.fields(KEYS).unwrap_or_default();
    let sequence = sequence.lenient_integer().filter(|&number| number >= 0);
    let inputs = [shapes, types, scalars].map(|list| {
        let text = str::from_utf8(list.0).ok().filter(|text| text.starts_with('['))?;
        Some(trace.names.add(text))
    });
    if sequence.is_some() || inputs[0].is_some() {
        let &Range { tid, name, span, .. } = range;
        trace.operators.push(Operator { tid, name, span, sequence, inputs });
    }
    !collective.is_null()
}
