//! Steps, the causes of idle time, and advice.

mod advice;
mod attribution;
mod choosing;
mod finding;
mod gate;
mod queues;
mod real;
mod simulation;

use serde_json::Value;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// In microseconds.
fn us(ns: &Value) -> f64 {
    number(ns) / 1e3
}

#[track_caller]
fn assert_near(found: f64, truth: f64, share: f64) {
    assert!(
        (found - truth).abs() <= truth.abs() * share,
        "{found} is not within {share} of {truth}"
    );
}

fn advice_ids(summary: &Value) -> Vec<&str> {
    summary["advice"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_parts_add_up(steady: &Value) {
    let idle: f64 = steady["idle"].as_array().unwrap().iter().map(|part| number(&part["ns"])).sum();
    assert_eq!(idle + number(&steady["busy_ns"]), number(&steady["step_ns"]));
}

#[track_caller]
fn assert_fits_a_screen(text: &str) {
    let widest = text.lines().map(|line| line.chars().count()).max().unwrap();
    assert!(text.lines().count() <= 40 && widest <= 100, "{text}");
}
