//! Checks JSON that did not come from the gateway.
//!
//! Each function takes the offset at which something starts and returns the offset past it, or `None` if it is malformed.

use crate::quote::read_escape;
use crate::scan::skip;

pub(crate) fn is_valid(json: &str) -> bool {
    document(json) == Some(json.len())
}

fn document(json: &str) -> Option<usize> {
    let bytes = json.as_bytes();
    let mut closers = Vec::new();
    let mut at = 0;
    loop {
        if closers.last() == Some(&b'}') {
            at = token(bytes, string(json, space(bytes, at))?, b':')?;
        }
        at = space(bytes, at);
        if let Some(closer) = closer_of(*bytes.get(at)?) {
            closers.push(closer);
            at += 1;
            if token(bytes, at, closer).is_none() {
                continue;
            }
        } else {
            at = scalar(json, at)?;
        }
        while let Some(end) = closers.last().and_then(|&closer| token(bytes, at, closer)) {
            closers.pop();
            at = end;
        }
        if closers.is_empty() {
            return Some(at);
        }
        at = token(bytes, at, b',')?;
    }
}

fn closer_of(opener: u8) -> Option<u8> {
    match opener {
        b'{' => Some(b'}'),
        b'[' => Some(b']'),
        _ => None,
    }
}

fn scalar(json: &str, at: usize) -> Option<usize> {
    let mut words = ["true", "false", "null"].into_iter();
    let word = words.find(|word| json[at..].starts_with(word));
    word.map(|word| at + word.len())
        .or_else(|| string(json, at))
        .or_else(|| number(json.as_bytes(), at))
}

fn string(json: &str, start: usize) -> Option<usize> {
    let bytes = json.as_bytes();
    let mut at = one_of(bytes, start, b"\"")?;
    loop {
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += read_escape(&json[at..])?.1,
            ..b' ' => return None,
            _ => at += 1,
        }
    }
}

fn number(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = one_of(bytes, start, b"-").unwrap_or(start);
    at = one_of(bytes, at, b"0").or_else(|| digits(bytes, at))?;
    if let Some(fraction) = one_of(bytes, at, b".") {
        at = digits(bytes, fraction)?;
    }
    if let Some(exponent) = one_of(bytes, at, b"eE") {
        at = digits(bytes, one_of(bytes, exponent, b"+-").unwrap_or(exponent))?;
    }
    Some(at)
}

fn digits(bytes: &[u8], at: usize) -> Option<usize> {
    Some(skip(bytes, at, |byte| byte.is_ascii_digit())).filter(|&end| end > at)
}

fn token(bytes: &[u8], at: usize, byte: u8) -> Option<usize> {
    one_of(bytes, space(bytes, at), &[byte])
}

fn one_of(bytes: &[u8], at: usize, set: &[u8]) -> Option<usize> {
    set.contains(bytes.get(at)?).then_some(at + 1)
}

fn space(bytes: &[u8], at: usize) -> usize {
    skip(bytes, at, |byte| {
        matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
    })
}
