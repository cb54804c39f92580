//! Matrix products, convolutions and attention: how fast each ran, against the device's peak.

mod alignment;
mod arithmetic;
mod peaks;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::Serialize;
use wavetap_base::words::listed;
use wavetap_model::{ByName, Caveat, CaveatKind, Model, patterns};
use wavetap_store::Recording;

pub use self::alignment::Misalignment;
use self::arithmetic::Arithmetic;
pub(crate) use self::arithmetic::is_product;
use self::peaks::Peak;
pub use self::peaks::Precision;
use crate::operators::{OperatorNames, Operators, Origin, Shape};
use crate::trie::Path;
use crate::work::{Cost, MOST_NAMES, Work, each_work};

/// The calls of one operator on one set of shapes, on one kind of device.
#[derive(Serialize, Debug)]
pub struct Product {
    pub operator: String,
    /// Of its inputs. One that is no tensor has an empty shape.
    pub shapes: Vec<Shape>,
    #[serde(skip)]
    pub shapes_in_words: String,
    /// The innermost module of each call, with the one that took longest first.
    pub modules: Vec<String>,
    pub is_backward: bool,
    /// Longest first.
    pub kernels: Vec<String>,
    pub calls: u64,
    pub total_ns: u64,
    pub margin_ns: Option<u64>,
    pub precision: Option<Precision>,
    /// Of one call.
    pub flops: Option<f64>,
    pub bytes: Option<f64>,
    /// The counts and rates are the most that they can be.
    pub is_upper_bound: bool,
    pub flops_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub percent_of_peak_flops: Option<f64>,
    pub percent_of_peak_bytes: Option<f64>,
    /// `None` unless it ran a kernel for misaligned matrices.
    pub misalignment: Option<Misalignment>,
}

#[derive(Default, Serialize, Debug)]
pub struct Products {
    /// Longest first.
    pub all: Vec<Product>,
    /// Only those on the products. The model has the recording's.
    pub caveats: Vec<Caveat>,
}

#[derive(Default)]
struct Calls {
    count: u64,
    cost: Cost,
    kernel_ns: BTreeMap<u32, f64>,
    module_ns: BTreeMap<Path, f64>,
}

/// Gathers products' launches.
#[derive(Default)]
pub(crate) struct Tally {
    /// By signature, whether it is in a backward pass, and device.
    calls: BTreeMap<(u32, bool, i64), Calls>,
    counted: HashSet<u32>,
}

impl Tally {
    pub fn add(&mut self, work: &Work, origin: Origin, call: Option<u32>) {
        let Some((signature, call)) = origin.product.zip(call) else { return };
        let calls = self.calls.entry((signature, origin.is_backward, work.device)).or_default();
        calls.count += u64::from(self.counted.insert(call));
        calls.cost += work.cost;
        *calls.kernel_ns.entry(work.name).or_default() += work.cost.ns;
        *calls.module_ns.entry(origin.modules).or_default() += work.cost.ns;
    }

    /// With devices of one name together.
    fn by_device_name(self, model: &Model) -> BTreeMap<(u32, bool, Option<String>), Calls> {
        let mut all = BTreeMap::<_, Calls>::new();
        for ((signature, is_backward, device), more) in self.calls {
            let calls = all.entry((signature, is_backward, model.device_name(device))).or_default();
            calls.count += more.count;
            calls.cost += more.cost;
            more.kernel_ns
                .into_iter()
                .for_each(|(it, ns)| *calls.kernel_ns.entry(it).or_default() += ns);
            more.module_ns
                .into_iter()
                .for_each(|(it, ns)| *calls.module_ns.entry(it).or_default() += ns);
        }
        all
    }
}

fn longest_first<K>(times: BTreeMap<K, f64>) -> impl Iterator<Item = K> {
    let mut times = Vec::from_iter(times);
    times.sort_by(|a, b| b.1.total_cmp(&a.1));
    times.into_iter().map(|(key, _)| key)
}

impl Products {
    /// Of all the operators that were traced, in the selected part. Empty if there are none.
    pub fn of(recording: &Recording) -> wavetap_store::Result<Self> {
        let operators = Operators::read(recording, &OperatorNames::read(recording)?)?;
        if operators.is_empty() {
            return Ok(Self::default());
        }
        let (mut names, mut tally) = (ByName::new(MOST_NAMES), Tally::default());
        each_work(recording, &mut names, |work, _| {
            let (origin, call) = operators.origin(work.process, work.range_id);
            tally.add(work, origin, call);
        })?;
        Ok(Self::rate(tally, &operators, &names, &Model::outline(recording)?))
    }

    /// The longest of the misaligned products that ran this kernel, by its whole name.
    pub fn misaligned(&self, kernel: &str) -> Option<(&Product, &Misalignment)> {
        let own = self.all.iter().filter(|product| product.kernels.iter().any(|it| it == kernel));
        own.into_iter().find_map(|product| Some((product, product.misalignment.as_ref()?)))
    }

    pub(crate) fn rate(
        tally: Tally,
        operators: &Operators,
        names: &ByName<()>,
        model: &Model,
    ) -> Self {
        let arithmetic = |signature| {
            let seen_output =
                |input: &Shape, weights: &Shape| operators.convolution_output(input, weights);
            Arithmetic::of(operators.signature(signature), seen_output)
        };
        let sizes = tally.calls.keys().filter_map(|key| arithmetic(key.0)?.matrix_sizes);
        let row_lengths = BTreeSet::from_iter(sizes.map(|[.., n]| n));
        let (mut all, mut unknown_devices) = (Vec::new(), BTreeSet::new());
        for ((signature, is_backward, device), calls) in tally.by_device_name(model) {
            let (counts, signature) = (arithmetic(signature), operators.signature(signature));
            let kernels =
                Vec::from_iter(longest_first(calls.kernel_ns).map(|it| names.name(it).to_owned()));
            let input_type = arithmetic::input_type(signature);
            let precision = kernels.iter().find_map(|kernel| Precision::of(input_type, kernel));
            let peak = device.as_deref().and_then(Peak::of);
            unknown_devices.extend(peak.is_none().then(|| device.unwrap_or("the device".into())));

            let flops = counts.map(|counts| counts.flops);
            let bytes =
                counts.zip(precision).map(|(counts, it)| counts.elements * it.bytes() as f64);
            let has_time = calls.cost.ns > 0.0 && calls.cost.untimed == 0;
            let rate =
                |each: f64| has_time.then(|| each * calls.count as f64 * 1e9 / calls.cost.ns);
            let (flops_per_second, bytes_per_second) = (flops.and_then(rate), bytes.and_then(rate));
            let peak_flops = peak.zip(precision).and_then(|(peak, it)| peak.flops_per_second(it));
            let percent = |(rate, peak): (f64, f64)| 100.0 * rate / peak;
            let is_misaligned =
                |kernel: &String| patterns::of(kernel).is_some_and(|it| it.id == "misaligned_gemm");
            let sizes =
                counts.and_then(|it| it.matrix_sizes).filter(|_| kernels.iter().any(is_misaligned));

            let modules =
                longest_first(calls.module_ns).filter_map(|it| operators.modules.split_last(it));
            all.push(Product {
                operator: signature.name.clone(),
                shapes: signature.shapes.clone(),
                shapes_in_words: signature.shapes_in_words(),
                modules: modules.map(|(innermost, _)| innermost.clone()).collect(),
                is_backward,
                calls: calls.count,
                total_ns: calls.cost.whole_ns(),
                margin_ns: calls.cost.margin(),
                precision,
                flops,
                bytes,
                is_upper_bound: counts.is_some_and(|counts| counts.is_upper_bound),
                flops_per_second,
                bytes_per_second,
                percent_of_peak_flops: flops_per_second.zip(peak_flops).map(percent),
                percent_of_peak_bytes: bytes_per_second
                    .zip(peak.map(Peak::bytes_per_second))
                    .map(percent),
                misalignment: sizes
                    .and_then(|sizes| Misalignment::of(sizes, precision, &row_lengths)),
                kernels,
            });
        }
        all.sort_by_key(|product| Reverse(product.total_ns));
        let unknown = (!unknown_devices.is_empty()).then(|| {
            format!(
                "wavetap does not know the peak rates of {}, so no share of them is given.",
                listed(unknown_devices)
            )
        });
        Self { all, caveats: unknown.into_iter().map(|text| CaveatKind::Note.says(text)).collect() }
    }
}
