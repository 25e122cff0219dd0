//! Makes values, for tests and replacements.

use std::borrow::Cow;

use crate::path::clip;
use crate::quote::{quote, unquote};
use crate::scan::Items;
use crate::validate::is_valid;
use crate::{Error, Result, Value};

impl<'a> Value<'a> {
    /// Returns the value that a JSON text holds. If the text is malformed, the value carries the error.
    pub fn parse(json: &'a str) -> Self {
        let json = json.trim_matches([' ', '\n', '\r', '\t']);
        if !is_valid(json) {
            return Self::failed(Error(format!("not valid JSON: {}", quote(&clip(json)))));
        }
        Self::checked(json)
    }

    /// Returns a list of values, or the first error among them.
    pub fn list<'b>(elements: impl IntoIterator<Item = Value<'b>>) -> Self {
        let parts = elements
            .into_iter()
            .map(|element| element.json().map(String::from));
        match parts.collect::<Result<Vec<_>>>() {
            Ok(parts) => Self::checked(format!("[{}]", parts.join(","))),
            Err(error) => Self::failed(error),
        }
    }

    /// Returns a copy of an object in which the named member is set, and placed last.
    /// A missing value counts as an empty object. It fails where [`get`](Self::get) does.
    #[must_use = "this returns a copy"]
    pub fn with<'b>(&self, name: &str, member: impl Into<Value<'b>>) -> Self {
        let (raw, path) = (
            self.set(name, member.into()).map(Into::into),
            self.path.clone(),
        );
        Self { raw, path }
    }

    /// Returns a copy of an object without the named member. It fails where [`get`](Self::get) does.
    #[must_use = "this returns a copy"]
    pub fn without(&self, name: &str) -> Self {
        self.with(name, Value::default())
    }

    fn set(&self, name: &str, member: Value) -> Result<String> {
        self.get(name).raw?;
        let member = member.raw?;
        let object = if self.is_missing() {
            "{}"
        } else {
            self.json()?
        };
        let others = Items::of(object.into())
            .pairs()
            .filter(|(key, _)| unquote(key) != name);
        let last = (!member.is_empty()).then(|| (quote(name).into(), member.as_ref().into()));
        let parts: Vec<_> = others
            .chain(last)
            .map(|(key, raw)| [&key, ":", &raw].concat())
            .collect();
        Ok(["{", &parts.join(","), "}"].concat())
    }
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        Self::checked(quote(text))
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Cow<'_, str>> for Value<'_> {
    fn from(text: Cow<str>) -> Self {
        text.as_ref().into()
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::checked(number.to_string())
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::checked(truth.to_string())
    }
}
