//! An agent's sessions must be named after its grant.

use toolgate_guest::{Call, Result, Verdict};

toolgate_guest::register!(check);

fn check(call: &Call) -> Result<Verdict> {
    let name = call.arguments.get("name").text()?; // an error denies the call
    let prefix = format!("{}-", call.grant.name);
    if !name.starts_with(&prefix) {
        let reason = format!("Start the session's name with {prefix}.");
        return Ok(Verdict::deny(reason));
    }
    Ok(Verdict::allow())
}

#[cfg(test)]
mod tests {
    use super::*;
    use toolgate_guest::Value;

    fn judge(arguments: &str) -> Verdict {
        let mut call = Call::default();
        call.grant.name = "alice".into();
        call.arguments = Value::parse(arguments);
        check(&call).into()
    }

    #[test]
    fn allows_own_name() {
        assert_eq!(judge(r#"{"name": "alice-1"}"#), Verdict::allow());
    }

    #[test]
    fn denies_foreign_name() {
        assert_eq!(judge(r#"{"name": "bob-1"}"#).decision(), "deny");
    }

    #[test]
    fn denies_wrong_type() {
        let verdict = judge(r#"{"name": 7}"#);
        assert_eq!(verdict.reason(), "name must be a string, not a number");
    }
}
