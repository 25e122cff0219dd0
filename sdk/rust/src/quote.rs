//! JSON strings.

use std::borrow::Cow;

pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            ..' ' => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted.push('"');
    quoted
}

/// Decodes a checked JSON string. It copies only if there is an escape, or the text is not borrowed.
pub(crate) fn unquote<'a>(quoted: &Cow<'a, str>) -> Cow<'a, str> {
    let mut rest = &quoted[1..quoted.len() - 1];
    if !rest.contains('\\') {
        return crate::scan::slice(quoted, 1..quoted.len() - 1);
    }
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = rest.bytes().position(|byte| byte == b'\\') {
        let (c, len) = read_escape(&rest[at..]).expect("a checked string has a malformed escape");
        text.push_str(&rest[..at]);
        text.push(c);
        rest = &rest[at + len..];
    }
    (text + rest).into()
}

/// Returns the character and length of the escape that the text starts with.
/// Half a surrogate pair is malformed, since servers disagree on what it means.
pub(crate) fn read_escape(text: &str) -> Option<(char, usize)> {
    let c = match *text.as_bytes().get(1)? {
        literal @ (b'"' | b'\\' | b'/') => literal.into(),
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let units = [0, 6]
                .into_iter()
                .map_while(|at| read_code_unit(text.get(at..)?));
            let c = char::decode_utf16(units).next()?.ok()?;
            return Some((c, 6 * c.len_utf16()));
        }
    };
    Some((c, 2))
}

fn read_code_unit(text: &str) -> Option<u16> {
    let mut digits = text.strip_prefix("\\u")?.get(..4)?.chars();
    digits.try_fold(0, |n, digit| Some(n * 16 + digit.to_digit(16)? as u16))
}
