//! The Rust guest for ../vectors.json.

use std::time::UNIX_EPOCH;

use toolgate_guest::{Call, Result, Value, Verdict, log};

toolgate_guest::register_with_config!(configure, check, check_result);

fn configure(config: Value) -> Result<i64> {
    config.only(&["max_cpus"])?;
    let given = config.get("max_cpus");
    if given.is_missing() {
        Ok(4)
    } else {
        given.int()
    }
}

fn check(max_cpus: &i64, call: &Call) -> Result<Verdict> {
    let arguments = &call.arguments;
    Ok(match &*call.tool {
        "read" => Verdict::allow(),
        "deploy" => Verdict::ask("Deploying needs approval."),
        "reset" => Verdict::replace(Value::default().with("dry_run", true)),
        "run" if arguments.get("cpus").int()? > *max_cpus => {
            Verdict::deny(format!("Use at most {max_cpus} CPUs."))
        }
        "scale" if arguments.get("by").float()? > 1.0 => Verdict::deny("Scale by at most 1."),
        "run" | "scale" => Verdict::allow(),
        "say" => Verdict::replace(arguments.with("text", arguments.get("text").text()?)),
        "install" => reverse_packages(arguments)?,
        "describe" => describe(call)?,
        "exec" => match &call.handle {
            None => Verdict::allow(),
            Some(handle) => {
                let language = handle.attributes.get("language").text()?;
                Verdict::deny(format!("{} runs {language}", handle.id))
            }
        },
        "log" => {
            log("a line from the guest");
            Verdict::allow()
        }
        "panic" => panic!("the rule gave up"),
        _ => Verdict::deny("This tool is closed."),
    })
}

fn reverse_packages(arguments: &Value) -> Result<Verdict> {
    arguments.only(&["packages"])?;
    let packages = arguments.get("packages").elements()?;
    let names: Vec<_> = packages.map(|name| name.text()).collect::<Result<_>>()?;
    let reversed = Value::list(names.into_iter().rev().map(Value::from));
    Ok(Verdict::replace(arguments.with("packages", reversed)))
}

fn describe(call: &Call) -> Result<Verdict> {
    let (upstream, grant) = (&call.upstream, &call.grant.name);
    let team = call.grant.labels.get("team").text()?;
    let time = call.time.duration_since(UNIX_EPOCH).unwrap().as_secs();
    Ok(Verdict::deny(format!("{upstream} {grant} {team} {time}")))
}

fn check_result(_: &i64, call: &Call) -> Result<Verdict> {
    if call.tool == "reset" {
        return Ok(Verdict::replace(Value::parse(r#"{"content": []}"#)));
    }
    if !call.result.get("_meta").is_missing() {
        return Ok(Verdict::replace(call.result.without("_meta")));
    }
    let failed = call.result.get("isError");
    if !failed.is_missing() && failed.bool()? {
        return Ok(Verdict::deny("The tool failed."));
    }
    Ok(Verdict::allow())
}
