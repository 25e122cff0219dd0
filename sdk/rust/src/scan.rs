//! Finds the parts of JSON that is known to be valid. Nothing recurses, since a plugin's stack is small.

use std::borrow::Cow;
use std::ops::Range;

/// The items of a list, or the quoted names and the values of an object by turns.
pub(crate) struct Items<'a> {
    json: Cow<'a, str>,
    at: usize,
}

impl<'a> Items<'a> {
    pub fn of(json: Cow<'a, str>) -> Self {
        Self { json, at: 1 }
    }

    pub fn pairs(mut self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = self.json.as_bytes();
        let start = skip(bytes, self.at, is_separator);
        if matches!(bytes.get(start)?, b'}' | b']') {
            return None;
        }
        self.at = value_end(bytes, start);
        Some(slice(&self.json, start..self.at))
    }
}

/// Borrows from what `text` borrows, and copies only from a text that a rule has built.
pub(crate) fn slice<'a>(text: &Cow<'a, str>, range: Range<usize>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => Cow::Borrowed(&text[range]),
        Cow::Owned(text) => Cow::Owned(text[range].into()),
    }
}

/// Returns the offset of the first byte from `at` on that does not match.
pub(crate) fn skip(bytes: &[u8], mut at: usize, matches: impl Fn(u8) -> bool) -> usize {
    while bytes.get(at).is_some_and(|&byte| matches(byte)) {
        at += 1;
    }
    at
}

fn is_separator(byte: u8) -> bool {
    byte <= b' ' || byte == b',' || byte == b':'
}

fn value_end(bytes: &[u8], start: usize) -> usize {
    match bytes[start] {
        b'"' => string_end(bytes, start),
        b'{' | b'[' => container_end(bytes, start),
        _ => skip(bytes, start, |b| !is_separator(b) && b != b'}' && b != b']'),
    }
}

fn container_end(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 0_usize;
    loop {
        match bytes[at] {
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at = next_quote_or_backslash(bytes, at);
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
}

/// Looks at eight bytes a turn, since the gateway meters each turn of a loop.
fn next_quote_or_backslash(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // The lowest bit that this sets is in the first byte that is zero.
    let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    while let Some(chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let found =
            zeros(word ^ (ONES * u64::from(b'"'))) | zeros(word ^ (ONES * u64::from(b'\\')));
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    skip(bytes, at, |byte| byte != b'"' && byte != b'\\')
}
