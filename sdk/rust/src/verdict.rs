use crate::quote::quote;
use crate::{Kind, Result, Value};

/// A rule's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a verdict has no effect unless the rule returns it"]
pub struct Verdict(Answer);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Answer {
    Allow,
    Deny(String),
    Ask(String),
    Replace(String),
}

impl Verdict {
    /// Lets the call, or its result, through.
    pub fn allow() -> Self {
        Self(Answer::Allow)
    }

    /// Refuses the call, or withholds its result. The agent reads the reason, so say what to do instead.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self(Answer::Deny(reason.into()))
    }

    /// Requires a person's approval for the call.
    pub fn ask(reason: impl Into<String>) -> Self {
        Self(Answer::Ask(reason.into()))
    }

    /// Allows the call with other arguments or, in a result rule, with another result.
    /// It denies if `object` is not an object or carries an error.
    pub fn replace(object: Value) -> Self {
        let json = object.expect(Kind::Object);
        json.map(|json| Self(Answer::Replace(json.to_string())))
            .into()
    }

    /// Returns `"allow"`, `"deny"` or `"ask"`.
    pub fn decision(&self) -> &'static str {
        match self.0 {
            Answer::Allow | Answer::Replace(_) => "allow",
            Answer::Deny(_) => "deny",
            Answer::Ask(_) => "ask",
        }
    }

    /// Returns the text given to [`deny`](Self::deny) or [`ask`](Self::ask).
    pub fn reason(&self) -> &str {
        match &self.0 {
            Answer::Deny(reason) | Answer::Ask(reason) => reason,
            Answer::Allow | Answer::Replace(_) => "",
        }
    }

    /// Returns the value given to [`replace`](Self::replace), or a missing value.
    pub fn replacement(&self) -> Value<'_> {
        match &self.0 {
            Answer::Replace(json) => Value::checked(json.as_str()),
            _ => Value::default(),
        }
    }

    /// Writes the verdict as JSON, with its replacement, if any, under the key `replaced`.
    pub(crate) fn encode(&self, replaced: &str) -> String {
        let start = r#"{"decision":""#;
        match &self.0 {
            Answer::Allow => [start, r#"allow"}"#].concat(),
            Answer::Replace(json) => [start, r#"allow",""#, replaced, r#"":"#, json, "}"].concat(),
            Answer::Deny(reason) | Answer::Ask(reason) => [
                start,
                self.decision(),
                r#"","reason":"#,
                &quote(reason),
                "}",
            ]
            .concat(),
        }
    }
}

/// Reads a rule's return value as the gateway does: an error denies.
impl From<Result<Verdict>> for Verdict {
    fn from(result: Result<Verdict>) -> Self {
        result.unwrap_or_else(|error| Self::deny(error.0))
    }
}
