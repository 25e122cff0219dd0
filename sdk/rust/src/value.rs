use std::borrow::Cow;
use std::fmt;

use crate::path::{Path, clip};
use crate::quote::{quote, unquote};
use crate::scan::Items;
use crate::{Error, Result};

/// A piece of JSON, read on demand and without copying. The default is missing.
///
/// Nothing is coerced: `"8"` is not a number, because the upstream may read it otherwise than the rule did.
/// A value carries the first error met on the way to it, so a chain of [`get`](Self::get) needs one `?`,
/// at its end. Errors name the value's path and are fit to be the reason of a denial.
#[derive(Clone, Debug)]
pub struct Value<'a> {
    /// Valid JSON without surrounding space, or empty if absent.
    pub(crate) raw: Result<Cow<'a, str>>,
    pub(crate) path: Path,
}

/// The type of a [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Carries an error.
    Invalid,
    /// Absent or null.
    Missing,
    Bool,
    Number,
    Text,
    List,
    Object,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Invalid => "invalid",
            Self::Missing => "missing",
            Self::Bool => "true or false",
            Self::Number => "a number",
            Self::Text => "a string",
            Self::List => "a list",
            Self::Object => "an object",
        })
    }
}

impl Default for Value<'_> {
    fn default() -> Self {
        Self::checked("")
    }
}

impl<'a> Value<'a> {
    /// Returns the value's type.
    pub fn kind(&self) -> Kind {
        match self.raw.as_ref().map(|raw| raw.bytes().next()) {
            Err(_) => Kind::Invalid,
            Ok(None | Some(b'n')) => Kind::Missing,
            Ok(Some(b't' | b'f')) => Kind::Bool,
            Ok(Some(b'"')) => Kind::Text,
            Ok(Some(b'[')) => Kind::List,
            Ok(Some(b'{')) => Kind::Object,
            Ok(Some(_)) => Kind::Number,
        }
    }

    /// Reports whether the value is absent or null. A value that carries an error is not missing,
    /// so a rule that skips a missing argument still meets the error when it reads on.
    pub fn is_missing(&self) -> bool {
        self.kind() == Kind::Missing
    }

    /// Returns the member of an object with exactly this name, or a missing value if there is none or this
    /// value is itself missing. It is an error if this value is anything else, or has a member whose name
    /// differs from `name` only by case: some servers would read that one.
    pub fn get(&self, name: &str) -> Self {
        let (raw, path) = (self.find(name), self.path.member(name));
        Self { raw, path }
    }

    /// Returns an error unless this is an object with no members but the named ones.
    pub fn only(&self, names: &[&str]) -> Result<()> {
        let Some((name, _)) = self.members()?.find(|(name, _)| !names.contains(&&**name)) else {
            return Ok(());
        };
        let mut complaint = format!("has the unknown key {}", quote(&clip(&name)));
        if !names.is_empty() {
            complaint += &format!(" (known: {})", names.join(", "));
        }
        Err(self.path.problem(&complaint))
    }

    /// Returns a string.
    pub fn text(&self) -> Result<Cow<'a, str>> {
        self.expect(Kind::Text).map(unquote)
    }

    /// Returns true or false.
    pub fn bool(&self) -> Result<bool> {
        Ok(self.expect(Kind::Bool)? == "true")
    }

    /// Returns a number that is written without a fraction or an exponent.
    pub fn int(&self) -> Result<i64> {
        let complaint = "must be a 64-bit integer, written without a fraction or an exponent";
        let number = self.expect(Kind::Number)?.parse();
        number.map_err(|_| self.path.problem(complaint))
    }

    /// Returns a number within the range of `f64`.
    pub fn float(&self) -> Result<f64> {
        match self.expect(Kind::Number)?.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number),
            _ => Err(self.path.problem("is too large a number")),
        }
    }

    /// Returns the elements of a list, in order.
    pub fn elements(&self) -> Result<impl Iterator<Item = Value<'a>> + use<'a>> {
        let (items, parent) = (
            Items::of(self.expect(Kind::List)?.clone()),
            self.path.clone(),
        );
        Ok(items.enumerate().map(move |(index, raw)| Self {
            raw: Ok(raw),
            path: parent.element(index),
        }))
    }

    /// Returns the names and values of an object, in order.
    pub fn members(&self) -> Result<impl Iterator<Item = (Cow<'a, str>, Value<'a>)> + use<'a>> {
        let (items, parent) = (
            Items::of(self.expect(Kind::Object)?.clone()),
            self.path.clone(),
        );
        Ok(items.pairs().map(move |(key, raw)| {
            let name = unquote(&key);
            let path = parent.member(&name);
            (name, Self { raw: Ok(raw), path })
        }))
    }

    /// Returns the value as it was written, or `null` if it is absent.
    pub fn json(&self) -> Result<&str> {
        let raw = self.raw.as_ref().map_err(Error::clone)?;
        Ok(if raw.is_empty() { "null" } else { raw })
    }

    pub(crate) fn checked(json: impl Into<Cow<'a, str>>) -> Self {
        let (raw, path) = (Ok(json.into()), Path::default());
        Self { raw, path }
    }

    pub(crate) fn failed(error: Error) -> Self {
        let (raw, path) = (Err(error), Path::default());
        Self { raw, path }
    }

    pub(crate) fn named(self, name: &str) -> Self {
        let path = Path::default().member(name);
        Self { path, ..self }
    }

    pub(crate) fn expect(&self, want: Kind) -> Result<&Cow<'a, str>> {
        let raw = self.raw.as_ref().map_err(Error::clone)?;
        match self.kind() {
            got if got == want => Ok(raw),
            Kind::Missing => Err(self.path.problem(&format!("is missing: it must be {want}"))),
            got => Err(self.path.problem(&format!("must be {want}, not {got}"))),
        }
    }

    fn find(&self, name: &str) -> Result<Cow<'a, str>> {
        let mut found = Cow::Borrowed("");
        if self.is_missing() {
            return Ok(found);
        }
        for (key, raw) in Items::of(self.expect(Kind::Object)?.clone()).pairs() {
            let key = unquote(&key);
            if key == name && found.is_empty() {
                found = raw;
            } else if key == name {
                return Err(self.path.member(name).problem("is given twice"));
            } else if equal_but_for_case(&key, name) {
                let complaint = format!("has {}, which must be spelt {}", quote(&key), quote(name));
                return Err(self.path.problem(&complaint));
            }
        }
        Ok(found)
    }
}

/// Goes beyond ASCII because servers do: to Go's `encoding/json`, `ſ` is an `s` and the Kelvin sign a `k`.
fn equal_but_for_case(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    let fold = |c: char| c.to_lowercase().flat_map(char::to_uppercase);
    a.chars().flat_map(fold).eq(b.chars().flat_map(fold))
}
