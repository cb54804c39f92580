//! The arithmetic and the data of one call, from the shapes of its inputs.

use crate::operators::{Shape, Signature};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Form {
    /// With the position of the first of the two matrices.
    Matrices(usize),
    Convolution,
    ConvolutionBackward,
    /// With the position of `is_causal`.
    Attention(usize),
    AttentionBackward(usize),
}

const OPERATORS: [(&str, Form); 14] = [
    ("aten::mm", Form::Matrices(0)),
    ("aten::bmm", Form::Matrices(0)),
    ("aten::_scaled_mm", Form::Matrices(0)),
    ("aten::addmm", Form::Matrices(1)),
    ("aten::baddbmm", Form::Matrices(1)),
    ("aten::_addmm_activation", Form::Matrices(1)),
    ("aten::convolution", Form::Convolution),
    ("aten::convolution_backward", Form::ConvolutionBackward),
    ("aten::_scaled_dot_product_flash_attention", Form::Attention(4)),
    ("aten::_scaled_dot_product_efficient_attention", Form::Attention(6)),
    ("aten::_scaled_dot_product_cudnn_attention", Form::Attention(6)),
    ("aten::_scaled_dot_product_flash_attention_backward", Form::AttentionBackward(11)),
    ("aten::_scaled_dot_product_efficient_attention_backward", Form::AttentionBackward(11)),
    ("aten::_scaled_dot_product_cudnn_attention_backward", Form::AttentionBackward(14)),
];

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Arithmetic {
    /// A multiply and an add are two.
    pub flops: f64,
    /// Those that must be read or written at least once.
    pub elements: f64,
    /// The trace does not say whether a part of the work was skipped.
    pub is_upper_bound: bool,
    /// M, K and N, for [M, K] by [K, N].
    pub matrix_sizes: Option<[i64; 3]>,
}

fn form(signature: &Signature) -> Option<Form> {
    OPERATORS.iter().find(|(name, _)| *name == signature.name).map(|(_, form)| *form)
}

pub fn is_product(signature: &Signature) -> bool {
    form(signature).is_some() && !signature.shapes.is_empty()
}

/// The type of the inputs that it multiplies, if the trace has it.
pub fn input_type(signature: &Signature) -> Option<&str> {
    let position = if let Form::Matrices(first) = form(signature)? { first } else { 0 };
    signature.types.get(position).map(String::as_str)
}

fn count(shape: &[i64]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

impl Arithmetic {
    /// `seen_output` gives a convolution's output from its input and weights, where the trace has no strides.
    pub fn of(
        signature: &Signature,
        seen_output: impl Fn(&Shape, &Shape) -> Option<Shape>,
    ) -> Option<Self> {
        let Signature { shapes, scalars, .. } = signature;
        let flag =
            |at: usize| scalars.get(at).filter(|text| !text.is_empty()).map(|it| it == "True");
        match (form(signature)?, &shapes[..]) {
            (Form::Matrices(first), _) => {
                Self::of_matrices(shapes.get(first)?, shapes.get(first + 1)?)
            }
            (Form::Convolution, [input, weights, ..]) => {
                let output = convolution_output(input, weights, scalars)
                    .or_else(|| seen_output(input, weights))?;
                Self::of_convolution(input, weights, &output, flag(6))
            }
            (Form::ConvolutionBackward, [output, input, weights, ..]) => {
                let forward = Self::of_convolution(input, weights, output, flag(7))?;
                // The mask says which of the gradients of the input, the weights and the bias are made.
                let mask = scalars.get(10).filter(|mask| !mask.is_empty());
                let gradients = mask
                    .map(|mask| mask.split(',').take(2).filter(|it| it.contains("True")).count());
                let passes = gradients.unwrap_or(2) as f64;
                let (flops, elements) = (forward.flops * passes, forward.elements * passes);
                Some(Self { flops, elements, is_upper_bound: gradients.is_none(), ..forward })
            }
            (Form::Attention(causal), [queries, keys, values, ..]) => {
                Self::of_attention([queries, keys, values], flag(causal), false)
            }
            (Form::AttentionBackward(causal), [_, queries, keys, values, ..]) => {
                Self::of_attention([queries, keys, values], flag(causal), true)
            }
            _ => None,
        }
    }

    fn of_matrices(left: &[i64], right: &[i64]) -> Option<Self> {
        let ([batch @ .., m, k], [.., inner, n]) = (left, right) else { return None };
        let outputs = count(batch) * count(&[*m, *n]);
        (k == inner).then(|| Self {
            flops: 2.0 * outputs * *k as f64,
            elements: count(left) + count(right) + outputs,
            is_upper_bound: false,
            matrix_sizes: Some([*m, *k, *n]),
        })
    }

    fn of_convolution(
        input: &[i64],
        weights: &[i64],
        output: &[i64],
        is_transposed: Option<bool>,
    ) -> Option<Self> {
        let ([filters, filter @ ..], [_, channels, ..]) = (weights, output) else { return None };
        let has_grown = || count(&output[2..]) >= 2.0 * count(input.get(2..).unwrap_or_default());
        let is_transposed = is_transposed.unwrap_or_else(|| channels != filters || has_grown());
        Some(Self {
            flops: 2.0 * count(if is_transposed { input } else { output }) * count(filter),
            elements: count(input) + count(weights) + count(output),
            ..Self::default()
        })
    }

    /// The forward pass has two products, and the backward five, one of which is a repeat.
    fn of_attention(
        inputs: [&Shape; 3],
        is_causal: Option<bool>,
        is_backward: bool,
    ) -> Option<Self> {
        let [[heads @ .., queries, width], [.., keys, _], [.., value_width]] =
            inputs.map(Vec::as_slice)
        else {
            return None;
        };
        let [queries, keys, width, value_width] =
            [queries, keys, width, value_width].map(|&it| it as f64);
        let widths =
            if is_backward { 3.0 * width + 2.0 * value_width } else { width + value_width };
        // Under a causal mask, the first query sees one key, the second two, and so on.
        let diagonal = queries.min(keys);
        let pairs = match is_causal {
            Some(true) => diagonal * diagonal / 2.0 + (queries - diagonal) * keys,
            _ => queries * keys,
        };
        let elements = inputs.iter().map(|shape| count(shape)).sum::<f64>()
            + count(heads) * queries * value_width;
        Some(Self {
            flops: 2.0 * count(heads) * pairs * widths,
            elements: if is_backward { 2.0 * elements } else { elements },
            is_upper_bound: is_causal.is_none(),
            matrix_sizes: None,
        })
    }
}

/// From the scalars of `aten::convolution`: stride, padding, dilation, transposed, output padding and groups.
fn convolution_output(input: &[i64], weights: &[i64], scalars: &[String]) -> Option<Shape> {
    let list = |at: usize| serde_json::from_str::<Vec<i64>>(scalars.get(at)?).ok();
    let (stride, padding, dilation, added) = (list(3)?, list(4)?, list(5)?, list(7)?);
    let (is_transposed, groups) = (scalars.get(6)? == "True", scalars.get(8)?.parse::<i64>().ok()?);
    let ([batch, _, sizes @ ..], [filters, per_group, filter @ ..]) = (input, weights) else {
        return None;
    };
    let channels = if is_transposed { per_group.checked_mul(groups)? } else { *filters };
    let sizes = sizes.iter().zip(filter).enumerate().map(|(axis, (&size, &taps))| {
        let [stride, padding, dilation, added] = [&stride, &padding, &dilation, &added]
            .map(|list| list.get(axis).or(list.first()).map_or(0.0, |&it| it as f64));
        let reach = dilation * (taps as f64 - 1.0) + 1.0 - 2.0 * padding;
        match is_transposed {
            true => ((size as f64 - 1.0) * stride + reach + added) as i64,
            false => ((size as f64 - reach) / stride.max(1.0) + 1.0) as i64,
        }
    });
    Some([*batch, channels].into_iter().chain(sizes).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str, shapes: &str, scalars: &str) -> Option<Arithmetic> {
        Arithmetic::of(&Signature::parse(name, [shapes, "", scalars]), |_, _| None)
    }

    #[test]
    fn a_product_counts_a_multiply_and_an_add_for_each_term() {
        let product = of("aten::baddbmm", "[[4,2,5],[4,2,3],[4,3,5],[],[]]", "").unwrap();
        assert_eq!((product.flops, product.elements), (240.0, 124.0));
        assert_eq!(of("aten::mm", "[[2,3],[4,5]]", ""), None);
    }

    /// ResNet's first layer is known for its 118 million multiplies an image.
    #[test]
    fn a_convolution_needs_its_strides_or_its_output() {
        let shapes = "[[1,3,224,224],[64,3,7,7],[],[],[],[],[],[],[]]";
        let scalars = r#"["","","","[2, 2]","[3, 3]","[1, 1]","False","[0, 0]","1"]"#;
        assert_eq!(of("aten::convolution", shapes, scalars).unwrap().flops, 2.0 * 118_013_952.0);
        assert_eq!(of("aten::convolution", shapes, ""), None);

        let shapes = "[[1,64,112,112],[1,3,224,224],[64,3,7,7]]";
        let scalars = r#"["","","","[0]","","","","False","","1","[False, True, False]"]"#;
        let [masked, unknown] =
            [scalars, ""].map(|it| of("aten::convolution_backward", shapes, it).unwrap());
        assert_eq!((masked.flops, masked.is_upper_bound), (2.0 * 118_013_952.0, false));
        assert_eq!((unknown.flops, unknown.is_upper_bound), (4.0 * 118_013_952.0, true));
    }

    #[test]
    fn a_causal_mask_halves_attention() {
        let (name, shapes) =
            ("aten::_scaled_dot_product_flash_attention", "[[2,4,16,8],[2,4,16,8],[2,4,16,8]]");
        let [causal, unknown] =
            [r#"["","","","0.","True"]"#, ""].map(|it| of(name, shapes, it).unwrap());
        assert_eq!(
            (unknown.flops, unknown.is_upper_bound),
            (4.0 * 2.0 * 4.0 * 16.0 * 16.0 * 8.0, true)
        );
        assert_eq!((causal.flops, causal.is_upper_bound), (unknown.flops / 2.0, false));
    }
}
