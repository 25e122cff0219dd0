//! The Rust SDK for toolgate plugins, ABI version 1.
//!
//! A plugin is a `cdylib` that registers a rule. An error from the rule denies the call, with its text as the reason.
//!
//! ```
//! use toolgate_guest::{Call, Result, Verdict};
//!
//! toolgate_guest::register!(check);
//!
//! fn check(call: &Call) -> Result<Verdict> {
//!     if call.arguments.get("cpus").int()? > 4 {
//!         return Ok(Verdict::ask("This takes more than 4 CPUs."));
//!     }
//!     Ok(Verdict::allow())
//! }
//! ```
//!
//! Build it with `cargo build --release --target wasm32-unknown-unknown`. A rule is an ordinary function,
//! so plain `cargo test` can give it a [`Call`]. The gateway restores the plugin's memory after each call,
//! so nothing that a rule stores reaches the next.

#[doc(hidden)]
pub mod abi;
mod build;
mod call;
mod error;
mod log;
mod path;
mod quote;
mod scan;
mod validate;
mod value;
mod verdict;

pub use call::{Call, Grant, Handle};
pub use error::{Error, Result};
pub use log::log;
pub use value::{Kind, Value};
pub use verdict::Verdict;

/// Makes a `fn(&Call) -> Result<Verdict>` the plugin's rule: `register!(check)`.
///
/// `register!(check, check_result)` adds a second such function, which judges [`Call::result`].
/// A policy that gives the plugin a config fails to load.
#[macro_export]
macro_rules! register {
    ($check:expr $(, $check_result:expr)? $(,)?) => {
        $crate::register_with_config!(
            $crate::abi::no_config,
            $crate::abi::ignoring_config($check)
            $(, $crate::abi::ignoring_config($check_result))?
        );
    };
}

/// Registers a rule that takes a config: `register_with_config!(configure, check)`, or
/// `register_with_config!(configure, check, check_result)` to judge results as well.
///
/// `configure` runs once, at load, with the policy's config (`{}` if there is none), and its error fails the load.
/// It should start with [`Value::only`], so that a misspelt key is not ignored. The rules get what it returns.
///
/// ```
/// use toolgate_guest::{Call, Result, Value, Verdict};
///
/// toolgate_guest::register_with_config!(configure, check);
///
/// fn configure(config: Value) -> Result<i64> {
///     config.only(&["max_cpus"])?;
///     config.get("max_cpus").int()
/// }
///
/// fn check(max_cpus: &i64, call: &Call) -> Result<Verdict> {
///     if call.arguments.get("cpus").int()? > *max_cpus {
///         return Ok(Verdict::deny(format!("Use at most {max_cpus} CPUs.")));
///     }
///     Ok(Verdict::allow())
/// }
/// ```
#[macro_export]
macro_rules! register_with_config {
    ($configure:expr, $check:expr $(, $check_result:expr)? $(,)?) => {
        // Compiled natively too, though not exported, so that `cargo test` checks the rules' types.
        #[allow(dead_code)]
        const _: () = {
            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn toolgate_v1_alloc(len: usize) -> *mut u8 {
                $crate::abi::alloc(len)
            }

            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn toolgate_v1_configure(_: *const u8, _: usize) -> u64 {
                $crate::abi::configure($configure, |config| {
                    $crate::abi::CHECK.bind(config, $check);
                    $($crate::abi::CHECK_RESULT.bind(config, $check_result);)?
                })
            }

            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn toolgate_v1_check(_: *const u8, _: usize) -> u64 {
                $crate::abi::CHECK.judge()
            }

            $($crate::export_check_result!($check_result);)?
        };
    };
}

// The gateway holds back every result for a plugin with this export, so only one that asks gets it.
#[doc(hidden)]
#[macro_export]
macro_rules! export_check_result {
    ($check_result:expr) => {
        #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
        extern "C" fn toolgate_v1_check_result(_: *const u8, _: usize) -> u64 {
            $crate::abi::CHECK_RESULT.judge()
        }
    };
}
