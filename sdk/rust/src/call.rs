use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Result, Value};

/// One tool call, as the gateway presents it to a rule. A test starts from `Call::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    pub tool: Cow<'a, str>,
    pub arguments: Value<'a>,
    pub upstream: Cow<'a, str>,
    pub grant: Grant<'a>,
    /// Never before 1970. Use it rather than `SystemTime::now`, which panics in a plugin.
    pub time: SystemTime,
    /// `None` unless the call names a handle.
    pub handle: Option<Handle<'a>>,
    /// The upstream's result. Missing except in a result rule.
    pub result: Value<'a>,
}

/// The identity of the agent that calls.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Grant<'a> {
    pub name: Cow<'a, str>,
    /// An object of strings.
    pub labels: Value<'a>,
}

/// Something that the upstream created and the call names, such as a sandbox.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Handle<'a> {
    pub id: Cow<'a, str>,
    /// An object.
    pub attributes: Value<'a>,
}

impl Default for Call<'_> {
    fn default() -> Self {
        Self {
            tool: Cow::default(),
            arguments: Value::default(),
            upstream: Cow::default(),
            grant: Grant::default(),
            time: UNIX_EPOCH,
            handle: None,
            result: Value::default(),
        }
    }
}

impl<'a> Call<'a> {
    /// Reads JSON that the gateway has checked. It ignores unknown fields, so that newer gateways can add some.
    pub(crate) fn read(input: &'a str) -> Result<Self> {
        let mut call = Self::default();
        for (name, field) in Value::checked(input).members()? {
            match &*name {
                "tool" => call.tool = field.text()?,
                "arguments" => call.arguments = field,
                "upstream" => call.upstream = field.text()?,
                "grant" => {
                    call.grant.name = field.get("name").text()?;
                    call.grant.labels = field.get("labels");
                }
                "time" => call.time = read_time(&field.text()?).ok_or("time is malformed")?,
                "handle" if !field.is_missing() => {
                    let (id, attributes) = (field.get("id").text()?, field.get("attributes"));
                    call.handle = Some(Handle { id, attributes });
                }
                "result" => call.result = field,
                _ => {}
            }
        }
        Ok(call)
    }
}

/// Reads RFC 3339 in UTC, to the second.
fn read_time(text: &str) -> Option<SystemTime> {
    let text = text.strip_suffix('Z')?;
    let number = |at, len| text.get(at..at + len)?.parse::<u64>().ok();
    if number(0, 4)? < 1970 {
        return Some(UNIX_EPOCH); // in Wasm, SystemTime holds nothing earlier
    }
    let days = days_since_1970(number(0, 4)?, number(5, 2)?, number(8, 2)?)?;
    let seconds = ((days * 24 + number(11, 2)?) * 60 + number(14, 2)?) * 60 + number(17, 2)?;
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

fn days_since_1970(year: u64, month: u64, day: u64) -> Option<u64> {
    // Years are counted from March, which puts the leap day last.
    const DAY_OF_EPOCH: u64 = 719_469;
    let year = year.checked_sub(u64::from(month < 3))?;
    let before_month = (153 * ((month + 9) % 12) + 2) / 5;
    let before_year = year * 365 + year / 4 - year / 100 + year / 400;
    (before_year + before_month + day).checked_sub(DAY_OF_EPOCH)
}
