use std::borrow::Cow;

use toolgate_guest::{Kind, Value, Verdict};

#[test]
fn parses_valid_json() {
    for json in [
        "0",
        "-0.5E+3",
        " [ ] ",
        "{ }",
        r#"[{"a" : [null, true]}, "\ud83d\ude00"]"#,
    ] {
        assert_eq!(Value::parse(json).json(), Ok(json.trim()));
    }
}

#[test]
fn refuses_malformed_json() {
    let cases = r#"|01|1.|1e|-|+1|nul|truex|[|[1,]|[,1]|[1 2]|[}|[]]|{1:2}|{"a"}|{"a":}|{"a":1,}|1,2|é|"a|"\x"|"\é"|"\u12"|"\u+123"|"\ud83d"|"\ude00"|"\ud83d\u0041""#;
    for json in cases.split('|').chain(["\"\n\""]) {
        assert_eq!(Value::parse(json).kind(), Kind::Invalid, "{json}");
    }
}

#[test]
fn depth_takes_no_stack() {
    let json = format!(
        r#"{{"a":{}{},"b":1}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    assert_eq!(Value::parse(&json).get("b").int(), Ok(1));
}

#[test]
fn text_survives_a_round_trip_at_every_offset() {
    for offset in 0..20 {
        for special in ["\"", "\\", "\\\"", "\\\\", "\0\n", "é😀", "}],:", "#!"] {
            let text = "x".repeat(offset) + special;
            let built = Value::default().with("a", &*text).with("b", 1);
            let read = Value::parse(built.json().unwrap());
            assert_eq!(read.get("a").text().unwrap(), text);
            assert_eq!(read.get("b").int(), Ok(1));
        }
    }
}

#[test]
fn plain_text_is_not_copied() {
    let text = Value::parse(r#"{ "a" : { "b" : "c" } }"#)
        .get("a")
        .get("b")
        .text();
    assert!(matches!(text, Ok(Cow::Borrowed("c"))));
}

#[test]
fn a_doubtful_name_is_an_error_and_not_missing() {
    for json in [r#"{"k":1,"k":2}"#, r#"{"K":1}"#, r#"{"\u212a":1}"#, "[]"] {
        let object = Value::parse(json);
        assert_eq!(
            object.get("k").get("deeper").kind(),
            Kind::Invalid,
            "{json}"
        );
        assert_eq!(Verdict::replace(object.with("k", 1)).decision(), "deny");
        assert_eq!(Verdict::replace(object.without("k")).decision(), "deny");
    }
}

#[test]
fn errors_name_the_path() {
    let rows = Value::parse(r#"{"rows": [[], [{"n": 1}]]}"#).get("rows");
    let cell = rows
        .elements()
        .unwrap()
        .flat_map(|row| row.elements().unwrap())
        .next();
    let error = cell.unwrap().get("n").text().unwrap_err();
    assert_eq!(
        error.to_string(),
        "rows[1][0].n must be a string, not a number"
    );
}

#[test]
fn only_an_object_replaces() {
    let verdict = Verdict::replace(Value::parse(r#"{"a": 1}"#));
    assert_eq!(verdict.replacement().get("a").int(), Ok(1));
    let broken = Value::default().with("a", Value::list([Value::parse("{")]));
    for value in [Value::default(), Value::parse("[]"), broken] {
        assert_eq!(Verdict::replace(value).decision(), "deny");
    }
}
