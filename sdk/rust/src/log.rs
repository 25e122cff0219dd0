/// Writes a line to the gateway's log, under the plugin's name. The agent does not see it.
///
/// `println!` and `eprintln!` write nowhere on `wasm32-unknown-unknown`.
pub fn log(line: impl AsRef<str>) {
    write_stderr(&[line.as_ref(), "\n"].concat());
}

/// Logs a panic's text, of which the gateway would otherwise see only the trap.
pub(crate) fn report_panics() {
    std::panic::set_hook(Box::new(|panic| log(panic.to_string())));
}

#[cfg(target_arch = "wasm32")]
fn write_stderr(text: &str) {
    #[repr(C)]
    struct Buffer(*const u8, usize);

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    unsafe extern "C" {
        fn fd_write(fd: u32, buffers: *const Buffer, count: usize, written: *mut usize) -> u32;
    }

    // SAFETY: the one buffer describes `text`, and every pointer outlives the call.
    unsafe { fd_write(2, &Buffer(text.as_ptr(), text.len()), 1, &mut 0) };
}

#[cfg(not(target_arch = "wasm32"))]
fn write_stderr(text: &str) {
    eprint!("{text}");
}
