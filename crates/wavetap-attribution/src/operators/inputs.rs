//! An operator's inputs, from the name that `emit_nvtx` gives it or from the table `operators`.

use serde_json::Value;

/// Later inputs are mostly statistics and masks.
const SHAPES_IN_WORDS: usize = 3;

pub type Shape = Vec<i64>;

/// An operator, and what it was called on.
#[derive(Clone, Default, Debug)]
pub struct Signature {
    pub name: String,
    /// For each input. One that is no tensor has an empty shape.
    pub shapes: Vec<Shape>,
    /// These two are empty unless the trace was imported.
    pub types: Vec<String>,
    pub scalars: Vec<String>,
}

fn items(json: &str) -> Vec<Value> {
    serde_json::from_str(json).unwrap_or_default()
}

pub fn shapes(json: &str) -> Vec<Shape> {
    // A tool that rewrote the trace may have made its numbers floats or strings.
    let size = |size: &Value| Some(size.as_f64().or_else(|| size.as_str()?.parse().ok())? as i64);
    let shape = |item: &Value| item.as_array()?.iter().map(size).collect::<Option<Shape>>();
    items(json).iter().map(|item| shape(item).unwrap_or_default()).collect()
}

impl Signature {
    /// The inputs are JSON arrays, or empty.
    pub fn parse(name: &str, [sizes, types, scalars]: [&str; 3]) -> Self {
        let texts = |json| {
            Vec::from_iter(items(json).iter().map(|item| item.as_str().unwrap_or_default().into()))
        };
        Self {
            name: name.into(),
            shapes: shapes(sizes),
            types: texts(types),
            scalars: texts(scalars),
        }
    }

    /// Those of its first tensors, as in `[4096, 768], [768, 50257]`.
    pub fn shapes_in_words(&self) -> String {
        let tensors = self.shapes.iter().filter(|shape| !shape.is_empty()).take(SHAPES_IN_WORDS);
        Vec::from_iter(tensors.map(|shape| format!("{shape:?}"))).join(", ")
    }
}

/// The value that follows `, KEY = ` in a name such as `aten::mm, seq = 12, op_id = 345, sizes = [[8, 4]]`.
pub fn detail<'a>(range: &'a str, key: &str) -> Option<&'a str> {
    let is_key = |(at, _): &(usize, &str)| {
        range[..*at].ends_with(", ") && range[at + key.len()..].starts_with(" = ")
    };
    let rest = &range[range.match_indices(key).find(is_key)?.0 + key.len() + " = ".len()..];
    let end = rest.find(" = ").and_then(|next| rest[..next].rfind(','));
    Some(&rest[..end.unwrap_or(rest.len())])
}

/// For each input of a range from `emit_nvtx`, the `op_id` of the operator whose first output it is.
pub fn producers(range: &str) -> impl Iterator<Item = Option<i64>> {
    let pairs = detail(range, "input_op_ids").unwrap_or_default().split('(').skip(1);
    pairs.map(|pair| pair.split_once(",0)")?.0.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn details_are_read_from_a_ranges_name() {
        let range = "aten::add, seq = 12, op_id = 345, sizes = [[8, 4], [], [[1], [2]]], \
                     input_op_ids = [(7,0), (0,-1), (9,1)]";
        assert_eq!(
            ["seq", "op_id", "id"].map(|key| detail(range, key)),
            [Some("12"), Some("345"), None]
        );
        assert_eq!(shapes(detail(range, "sizes").unwrap()), [vec![8, 4], vec![], vec![]]);
        assert_eq!(Vec::from_iter(producers(range)), [Some(7), None, None]);
    }
}
