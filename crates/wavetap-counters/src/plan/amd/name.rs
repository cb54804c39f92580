//! A counter as AMD's tools let it be named, such as `SQ_WAVES`, `TCC_HIT[3]` or `FETCH_SIZE:device=1`.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Name<'a> {
    pub counter: &'a str,
    /// What its values are recorded as: the counter, with its channel if one is named.
    pub recorded: &'a str,
    /// The one GPU to count it on.
    pub device: Option<u32>,
}

impl<'a> Name<'a> {
    /// Each of AMD's names has a capital, which tells it from a mistyped metric.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (recorded, device) = match text.split_once(":device=") {
            Some((recorded, device)) => (recorded, Some(whole_number(device)?)),
            None => (text, None),
        };
        let counter = match recorded.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some((counter, channel)) if has_channels(counter) => {
                whole_number(channel).map(|_| counter)?
            }
            _ => recorded,
        };
        let is_word = counter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_word && counter.contains(|c: char| c.is_ascii_uppercase())).then_some(Self {
            counter,
            recorded,
            device,
        })
    }

    /// rocprofv3 has no name for one channel, and gives them all.
    pub fn for_rocprofv3(&self) -> String {
        let qualifier = self.device.map(|device| format!(":device={device}"));
        format!("{}{}", self.counter, qualifier.unwrap_or_default())
    }

    /// Whether its instances are L2's channels, whose values are kept apart.
    pub fn has_channels(&self) -> bool {
        has_channels(self.counter)
    }
}

fn has_channels(counter: &str) -> bool {
    matches!(super::block(counter), Some("TCC" | "GL2C"))
}

fn whole_number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
