//! What the exports that the macros write are made of. Not for plugins to call.
//!
//! The gateway writes each input to the buffer that `alloc` last returned, so no pointer is ever dereferenced here.

use std::sync::{Mutex, OnceLock};

use crate::{Call, Error, Result, Value, Verdict};

/// Heap that is set aside at load, since the gateway replaces an instance whose memory grew.
const SPARE_HEAP: usize = 128 << 10;

static INPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub static CHECK: Hook = Hook::replacing("arguments");
pub static CHECK_RESULT: Hook = Hook::replacing("result");

type Rule = Box<dyn Fn(&Call) -> Result<Verdict> + Send + Sync>;

/// An export that gives verdicts.
pub struct Hook {
    rule: OnceLock<Rule>,
    replaced: &'static str,
}

impl Hook {
    const fn replacing(replaced: &'static str) -> Self {
        let rule = OnceLock::new();
        Self { rule, replaced }
    }

    pub fn bind<C: Sync>(
        &self,
        config: &'static C,
        rule: impl Fn(&C, &Call) -> Result<Verdict> + Send + Sync + 'static,
    ) {
        let bound = self.rule.set(Box::new(move |call| rule(config, call)));
        assert!(bound.is_ok(), "the plugin was configured twice");
    }

    pub fn judge(&self) -> u64 {
        let rule = self.rule.get().expect("the plugin was not configured");
        let input = take_input();
        let verdict = Verdict::from(Call::read(&input).and_then(|call| rule(&call)));
        output(verdict.encode(self.replaced))
    }
}

pub fn alloc(len: usize) -> *mut u8 {
    let mut input = INPUT.lock().expect("a plugin has one thread");
    *input = vec![0; len];
    input.as_mut_ptr()
}

pub fn configure<C: 'static>(
    read: impl FnOnce(Value<'static>) -> Result<C>,
    bind: impl FnOnce(&'static C),
) -> u64 {
    crate::log::report_panics();
    // Leaked, so that the rule may keep parts of its config.
    match read(Value::parse(take_input().leak()).named("config")) {
        Ok(config) => bind(Box::leak(Box::new(config))),
        Err(error) => return output(error.to_string()),
    }
    drop(std::hint::black_box(Vec::<u8>::with_capacity(SPARE_HEAP)));
    0
}

pub fn no_config(config: Value) -> Result<()> {
    let refuse = |error| Error::from(format!("this plugin takes no config: {error}"));
    config.only(&[]).map_err(refuse)
}

pub fn ignoring_config(
    rule: fn(&Call) -> Result<Verdict>,
) -> impl Fn(&(), &Call) -> Result<Verdict> {
    move |(), call| rule(call)
}

fn take_input() -> String {
    let input = std::mem::take(&mut *INPUT.lock().expect("a plugin has one thread"));
    String::from_utf8(input).expect("the input is not UTF-8")
}

/// Leaks the text, which the gateway reads before it restores the memory.
fn output(text: String) -> u64 {
    let text = text.leak();
    ((text.as_ptr() as u64) << 32) | text.len() as u64
}
