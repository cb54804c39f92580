//! A tree, and its matrix products, for people.

use wavetap_attribution::products::Product;
use wavetap_attribution::tree::{Node, Tree};
use wavetap_base::units;
use wavetap_base::words::{counted, listed};

use super::Arguments;
use crate::commands::output::{line, rate, table};

const HEADER: [&str; 7] = ["Total", "±", "Share", "Own", "Backward", "Launches", ""];
/// Of a node's kernels, and of odd sizes.
const FEW: usize = 3;

pub fn paragraphs(arguments: &Arguments, tree: &Tree) -> Vec<String> {
    let mut rows = Rows { arguments, all_ns: tree.root.total_ns, rows: Vec::new() };
    rows.add_children(&tree.root, 0);
    let mut paragraphs = vec![headline(tree), table(&HEADER, HEADER.len() - 1, rows.rows)];
    paragraphs.extend(products(&tree.products, arguments.top));
    paragraphs
}

/// An estimate is marked as one.
fn time(ns: u64, margin_ns: Option<u64>) -> String {
    format!("{}{}", if margin_ns.is_some() { "~" } else { "" }, units::time(ns))
}

fn headline(tree: &Tree) -> String {
    let Node { total_ns, margin_ns, launches, .. } = tree.root;
    let each_step = tree
        .steps
        .filter(|&steps| steps > 1)
        .map(|steps| format!(", or {} a step", time(total_ns / steps, margin_ns)));
    line(format!(
        "GPU time by {} over {}: {} in {}{}",
        listed(&tree.by),
        tree.covers,
        time(total_ns, margin_ns),
        counted(launches, "launch"),
        each_step.unwrap_or_default()
    ))
}

struct Rows<'a> {
    arguments: &'a Arguments,
    all_ns: u64,
    rows: Vec<Vec<String>>,
}

impl Rows<'_> {
    fn percent(&self, ns: u64) -> f64 {
        100.0 * ns as f64 / self.all_ns.max(1) as f64
    }

    /// With no times at all, there is nothing to hide by.
    fn is_shown(&self, ns: u64) -> bool {
        self.all_ns == 0 || self.percent(ns) >= self.arguments.min_percent
    }

    /// `times` are the total, the own and the backward.
    fn add(
        &mut self,
        depth: usize,
        name: &str,
        times: [u64; 3],
        margin_ns: Option<u64>,
        launches: u64,
    ) {
        let part = |ns: u64| if ns > 0 { time(ns, margin_ns) } else { String::new() };
        self.rows.push(vec![
            part(times[0]),
            margin_ns.map(units::time).unwrap_or_default(),
            if self.all_ns > 0 { format!("{:.1}%", self.percent(times[0])) } else { String::new() },
            part(times[1]),
            part(times[2]),
            units::count(launches),
            format!("{}{name}", "  ".repeat(depth)),
        ]);
    }

    fn add_children(&mut self, node: &Node, depth: usize) {
        let shown = node.children.iter().take_while(|child| self.is_shown(child.total_ns)).count();
        // At the top, a row for the rest would hide one name to save no room.
        let shown = if depth == 0 && shown + 1 == node.children.len() { shown + 1 } else { shown };
        let (shown, hidden) = node.children.split_at(shown);
        for child in shown {
            self.add(
                depth,
                &child.name,
                [child.total_ns, child.own_ns, child.backward_ns],
                child.margin_ns,
                child.launches,
            );
            let most = if self.arguments.min_percent == 0.0 { usize::MAX } else { FEW };
            for kernel in child.kernels.iter().take(most) {
                if self.is_shown(kernel.total_ns) {
                    let name = format!("* {}", self.arguments.kernel_name(&kernel.name));
                    self.add(
                        depth + 1,
                        &name,
                        [kernel.total_ns, 0, kernel.backward_ns],
                        kernel.margin_ns,
                        kernel.launches,
                    );
                }
            }
            self.add_children(child, depth + 1);
        }
        let sum = |of: fn(&Node) -> u64| hidden.iter().map(of).fold(0, u64::saturating_add);
        let hidden_ns = sum(|node| node.total_ns);
        if !hidden.is_empty() && (depth == 0 || (!shown.is_empty() && self.is_shown(hidden_ns))) {
            let margin_ns =
                hidden.iter().filter_map(|node| node.margin_ns).reduce(u64::saturating_add);
            let name = format!(
                "({} more, each under {}%)",
                units::count(hidden.len() as u64),
                self.arguments.min_percent
            );
            self.add(
                depth,
                &name,
                [hidden_ns, 0, sum(|node| node.backward_ns)],
                margin_ns,
                sum(|node| node.launches),
            );
        }
    }
}

fn products(all: &[Product], top: usize) -> Vec<String> {
    let shown = &all[..all.len().min(top)];
    let rows = shown.iter().map(|product| {
        let bound = if product.is_upper_bound { "≤" } else { "" };
        let speed = |value: Option<f64>, unit| {
            value.map_or("-".into(), |it| format!("{bound}{}", rate(it, unit)))
        };
        let share = |value: Option<f64>| {
            value.map_or(String::new(), |it| format!("{bound}{}", units::percent(it)))
        };
        let modules = match &product.modules[..] {
            [] => String::new(),
            [only] => format!(" in {only}"),
            [first, more @ ..] => format!(" in {first} and {} more", more.len()),
        };
        vec![
            time(product.total_ns, product.margin_ns),
            units::count(product.calls),
            speed(product.flops_per_second, "FLOP"),
            share(product.percent_of_peak_flops),
            speed(product.bytes_per_second, "B"),
            share(product.percent_of_peak_bytes),
            format!(
                "{}{}{modules}",
                label(product),
                if product.is_backward { " (backward)" } else { "" }
            ),
        ]
    });
    let title =
        format!("Matrix products, convolutions and attention ({} of {})", shown.len(), all.len());
    let header = ["Total", "Calls", "Arithmetic", "Of peak", "Memory", "Of peak", &title];
    vec![table(&header, 6, rows), misalignments(all)]
}

/// One odd size is mostly in three products: a layer's own, and its two gradients.
fn misalignments(all: &[Product]) -> String {
    let mut by_remedy = Vec::<(String, Vec<&Product>)>::new();
    for product in all {
        let Some(remedy) = product.misalignment.as_ref().map(ToString::to_string) else { continue };
        match by_remedy.iter_mut().find(|(known, _)| *known == remedy) {
            Some((_, products)) => products.push(product),
            None => by_remedy.push((remedy, vec![product])),
        }
    }
    let lines = by_remedy.iter().take(FEW).map(|(remedy, products)| {
        let ns = products.iter().map(|product| product.total_ns).fold(0, u64::saturating_add);
        let module = products[0].modules.first().map_or(String::new(), |it| format!(" in {it}"));
        let (time, products) = (units::time(ns), counted(products.len(), "product"));
        line(format!("Misaligned: {remedy}{module}. That size slows {products}, of {time} in all."))
    });
    lines.collect()
}

fn label(product: &Product) -> String {
    format!("{} {}", product.operator, product.shapes_in_words)
}
