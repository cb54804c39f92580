//! Reads a formula's text.

use super::{FOLDS, Fold, Formula, Function, Input, Operator};
use crate::near::did_you_mean;

/// With the limit on a formula's size, this keeps a hostile file from exhausting the stack.
const MAX_NESTING: usize = 16;
const MAX_OPERANDS: usize = 500;

const FUNCTIONS: [(&str, Function); 5] = [
    ("floor", Function::Floor),
    ("ceil", Function::Ceil),
    ("mean", Function::Mean),
    ("weighted", Function::Weighted),
    ("first_pass", Function::FirstPass),
];
const EXTREMES: [(&str, Operator); 2] = [("min", Operator::Min), ("max", Operator::Max)];
/// Loosest first.
const PRECEDENCE: [[(char, Operator); 2]; 2] = [
    [('+', Operator::Add), ('-', Operator::Subtract)],
    [('*', Operator::Multiply), ('/', Operator::Divide)],
];

type Parsed = Result<Formula, String>;

/// What the names in a formula stand for.
pub trait Names {
    /// A metric, a term or else a counter.
    fn name(&mut self, name: &str) -> Parsed;
    fn constant(&mut self, name: &str) -> Parsed;
    /// The counter's spellings, with the one to collect first.
    fn spellings(&self, counter: &str) -> Vec<String>;
}

pub fn parse(text: &str, names: &mut dyn Names) -> Parsed {
    let mut parser = Parser { rest: text, names, nesting: 0, operands: 0 };
    let formula = parser.operation(0)?;
    match parser.rest.trim_start() {
        "" => Ok(formula),
        _ => Err(parser.expected("+, -, * or /")),
    }
}

struct Parser<'a> {
    rest: &'a str,
    names: &'a mut dyn Names,
    nesting: usize,
    operands: usize,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{}`", rest.chars().take(24).collect::<String>()),
        }
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn close(&mut self) -> Result<(), String> {
        if self.eat(')') { Ok(()) } else { Err(self.expected("`)`")) }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn operation(&mut self, level: usize) -> Parsed {
        let Some(operators) = PRECEDENCE.get(level) else { return self.operand() };
        let mut left = self.operation(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.eat(*symbol)) {
            left = Formula::binary(operator, left, self.operation(level + 1)?);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Parsed {
        (self.nesting, self.operands) = (self.nesting + 1, self.operands + 1);
        if self.nesting > MAX_NESTING || self.operands > MAX_OPERANDS {
            return Err("it is too long or too deeply nested: move parts of it to [terms]".into());
        }
        self.rest = self.rest.trim_start();
        let operand = if self.eat('-') {
            Formula::binary(Operator::Subtract, Formula::Number(0.0), self.operand()?)
        } else if self.eat('(') {
            let inner = self.operation(0)?;
            self.close()?;
            inner
        } else if self.eat('$') {
            let name = self.name()?;
            self.names.constant(name)?
        } else if self.eat('@') {
            Formula::Input(Input::Launch(self.name()?.into()))
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number()?
        } else {
            let name = self.name()?;
            if self.eat('(') { self.call(name)? } else { self.names.name(name)? }
        };
        self.nesting -= 1;
        Ok(operand)
    }

    fn number(&mut self) -> Parsed {
        let mut previous = ' ';
        let end = self.rest.find(|c: char| {
            let is_exponent_sign = matches!((previous, c), ('e' | 'E', '+' | '-'));
            previous = c;
            !(c.is_ascii_alphanumeric() || c == '.' || is_exponent_sign)
        });
        let text = self.take(end.unwrap_or(self.rest.len()));
        text.parse().map(Formula::Number).map_err(|_| format!("`{text}` is not a number"))
    }

    fn name(&mut self) -> Result<&'a str, String> {
        if let Some(quote) = ['\'', '"'].into_iter().find(|quote| self.eat(*quote)) {
            let end = self.rest.find(quote).ok_or_else(|| format!("a {quote} is never closed"))?;
            return Ok(&self.take(end + 1)[..end]);
        }
        self.rest = self.rest.trim_start();
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_.[]".contains(c));
        match end.unwrap_or(self.rest.len()) {
            0 => Err(self.expected("a name or a number")),
            length => Ok(self.take(length)),
        }
    }

    fn call(&mut self, name: &str) -> Parsed {
        if let Some(fold) = look_up(&FOLDS, name) {
            return self.fold(fold);
        }
        let mut arguments = vec![self.operation(0)?];
        while self.eat(',') {
            arguments.push(self.operation(0)?);
        }
        self.close()?;
        if name == "first" {
            Ok(Formula::First(arguments))
        } else if let Some(function) = look_up(&FUNCTIONS, name) {
            let [argument] =
                <[_; 1]>::try_from(arguments).map_err(|_| format!("{name}() takes one value"))?;
            Ok(Formula::Call(function, Box::new(argument)))
        } else if let Some(operator) = look_up(&EXTREMES, name) {
            let is_enough = arguments.len() > 1;
            let extreme = arguments.into_iter().reduce(|a, b| Formula::binary(operator, a, b));
            extreme.filter(|_| is_enough).ok_or_else(|| {
                format!(
                    "{name}() takes two or more values; for instances use largest() or smallest()"
                )
            })
        } else {
            let known =
                FUNCTIONS.map(|(name, _)| name).into_iter().chain(FOLDS.map(|(name, _)| name));
            let known = known.chain(EXTREMES.map(|(name, _)| name)).chain(["first"]);
            Err(format!("there is no function {name}(){}", did_you_mean(name, known)))
        }
    }

    fn fold(&mut self, fold: Fold) -> Parsed {
        let counter = self.name()?;
        self.close()?;
        let forms = self.names.spellings(counter).into_iter().flat_map(|name| {
            // AMD's tools total the instances themselves, under either of two names.
            let total = |name: &str| (fold == Fold::Sum).then(|| Formula::counter(name));
            let (before, after) = (total(&format!("{name}_sum")), total(&name));
            [before, Some(Formula::Input(Input::Instances(fold, name))), after]
        });
        Ok(Formula::First(forms.flatten().collect()))
    }
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Counters;

    impl Names for Counters {
        fn name(&mut self, name: &str) -> Parsed {
            Ok(Formula::counter(name))
        }

        fn constant(&mut self, name: &str) -> Parsed {
            Ok(Formula::Constant(name.into()))
        }

        fn spellings(&self, counter: &str) -> Vec<String> {
            vec![counter.into()]
        }
    }

    fn value(formula: &Formula) -> f64 {
        match formula {
            Formula::Number(number) => *number,
            Formula::Binary(operator, parts) => operator.apply(value(&parts[0]), value(&parts[1])),
            _ => f64::NAN,
        }
    }

    #[test]
    fn arithmetic_has_the_usual_precedence() {
        for (text, expected) in [
            ("1 + 2 * 3", 7.0),
            ("8 / 4 / 2 - 1 - 1", -1.0),
            ("-(1 + 2) * -2", 6.0),
            ("1e-3*2E3+.5", 2.5),
            ("max(1, 5, 2) - min(3, 4)", 2.0),
        ] {
            assert_eq!(value(&parse(text, &mut Counters).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn every_vendors_names_are_read() {
        let text = r#"TCC_HIT[17] + sm__throughput.avg.pct_of_peak_sustained_elapsed * 'task-clock'
            + first("Occupancy/Achieved Occupancy", unused) + sum(TCC_MISS) + @blocks * $wave_size"#;
        let mut counters = Vec::new();
        parse(text, &mut Counters).unwrap().add_counters(&mut counters);
        assert_eq!(
            counters,
            [
                "TCC_HIT[17]",
                "sm__throughput.avg.pct_of_peak_sustained_elapsed",
                "task-clock",
                "Occupancy/Achieved Occupancy",
                "TCC_MISS_sum"
            ]
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (text, problem) in [
            ("", "expected a name or a number at the end"),
            ("(a + b", "expected `)` at the end"),
            ("a b", "at `b`"),
            ("2x", "`2x` is not a number"),
            ("'a", "never closed"),
            ("wieghted(a)", "did you mean weighted?"),
            ("max(a)", "largest()"),
            ("floor(a, b)", "takes one value"),
            ("sum(a + b)", "expected `)`"),
            (&"(".repeat(100_000), "too deeply nested"),
            (&"1+".repeat(100_000), "too long"),
        ] {
            let error = parse(text, &mut Counters).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
    }

    proptest! {
        #[test]
        fn a_formula_is_read_or_refused_with_a_reason(text in "[-+*/()$@,'\" ae1.é]{0,24}") {
            prop_assert_ne!(parse(&text, &mut Counters), Err(String::new()));
        }
    }
}
