//! Where a value stands, for errors to name.

use std::borrow::Cow;
use std::sync::Arc;

use crate::Error;

#[derive(Clone, Debug, Default)]
pub(crate) struct Path {
    names: Arc<str>,
    /// Kept apart, so that walking a long list allocates nothing.
    index: Option<usize>,
}

impl Path {
    pub fn member(&self, name: &str) -> Self {
        let (parent, name) = (self.text(), clip(name));
        let dot = if parent.is_empty() { "" } else { "." };
        let names = [&parent, dot, &name].concat().into();
        Self { names, index: None }
    }

    pub fn element(&self, index: usize) -> Self {
        let names = match self.index {
            None => self.names.clone(),
            Some(_) => self.text().into(),
        };
        let index = Some(index);
        Self { names, index }
    }

    pub fn problem(&self, complaint: &str) -> Error {
        let path = self.text();
        let subject = if path.is_empty() { "the value" } else { &path };
        Error(format!("{subject} {complaint}"))
    }

    fn text(&self) -> Cow<'_, str> {
        match self.index {
            None => Cow::Borrowed(&self.names),
            Some(index) => format!("{}[{index}]", self.names).into(),
        }
    }
}

/// Keeps a name that the agent chose from filling a message.
pub(crate) fn clip(name: &str) -> Cow<'_, str> {
    const MOST: usize = 80;
    if name.len() <= MOST {
        return name.into();
    }
    let start = (0..=MOST).rev().find_map(|end| name.get(..end));
    [start.unwrap_or_default(), "…"].concat().into()
}
