package plugindev

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
)

const rustTarget = "wasm32-unknown-unknown"

// ErrNoSource is Build's error for a folder with no plugin in a language that it knows.
var ErrNoSource = errors.New("no Go files and no Cargo.toml")

// A compiler builds the plugin in dir into the file out. Both paths are absolute.
type compiler func(ctx context.Context, dir, out string, messages io.Writer) error

// Build compiles the plugin in dir to its ModuleFile, which a failed build leaves as it was.
// One version of a toolchain gives the same bytes in any folder.
func Build(ctx context.Context, dir string, messages io.Writer) error {
	if _, err := os.ReadDir(dir); err != nil {
		return fmt.Errorf("%w; name a plugin's folder, or start one with toolgate plugin new", err)
	}
	for _, lang := range Languages() {
		if found, _ := fs.Glob(os.DirFS(dir), lang.marker); len(found) > 0 { // fails only on a malformed pattern
			return lang.build(ctx, dir, messages)
		}
	}
	return fmt.Errorf("%s has %w; name a plugin's folder, or start one with toolgate plugin new", dir, ErrNoSource)
}

func (l Language) build(ctx context.Context, dir string, messages io.Writer) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	// A gateway may read the module at any moment, so it appears by a rename.
	staging, err := os.MkdirTemp(dir, ".build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	out := filepath.Join(staging, ModuleFile)
	if err := l.compile(ctx, dir, out, messages); err != nil {
		return err
	}
	return os.Rename(out, filepath.Join(dir, ModuleFile))
}

func command(ctx context.Context, dir string, messages io.Writer, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, messages
	return cmd
}

func compileGo(ctx context.Context, dir, out string, messages io.Writer) error {
	// Without a build id, editing a comment in place leaves the module as it is.
	cmd := command(ctx, dir, messages, "go", "build", "-trimpath", "-ldflags=-s -buildid=", "-buildmode=c-shared", "-o", out, ".")
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0",
		"GOFLAGS=-buildvcs=false", "GOWORK=off", "GOEXPERIMENT=", "GOWASM=", "GOFIPS140=off")
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("go is not on PATH; install Go 1.24 or later from https://go.dev/dl/")
	case err != nil:
		return fmt.Errorf("go build failed: %w", err)
	}
	return nil
}

func compileRust(ctx context.Context, dir, out string, messages io.Writer) error {
	cmd := command(ctx, dir, messages, "cargo", "build", "--quiet", "--release", "--lib", "--target", rustTarget, "--message-format=json-render-diagnostics")
	cmd.Env = append(cmd.Environ(), "CARGO_ENCODED_RUSTFLAGS="+strings.Join(rustFlags(dir), "\x1f"))
	events, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("cargo is not on PATH; install Rust from https://rustup.rs, then run: rustup target add " + rustTarget)
	case err != nil && lacksRustTarget(ctx, dir):
		return errors.New("this Rust toolchain cannot build Wasm; run: rustup target add " + rustTarget)
	case err != nil:
		return fmt.Errorf("cargo build failed: %w", err)
	}
	built := lastModule(events)
	if built == "" {
		return errors.New(`cargo built no Wasm module; put crate-type = ["cdylib"] under [lib] in Cargo.toml`)
	}
	module, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	return create(out, module)
}

// rustFlags keep local paths out of the module, and shrink its stack from 1 MiB,
// since the gateway restores all of a guest's memory after each call.
func rustFlags(dir string) []string {
	home, _ := os.UserHomeDir() // without one, cargo needs CARGO_HOME
	cargoHome := cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(home, ".cargo"))
	return []string{"-Clink-arg=-zstack-size=65536", "--remap-path-prefix=" + cargoHome + "=cargo", "--remap-path-prefix=" + dir + "=."}
}

func lacksRustTarget(ctx context.Context, dir string) bool {
	libraries, err := command(ctx, dir, io.Discard, "rustc", "--print", "target-libdir", "--target", rustTarget).Output()
	if err != nil {
		return false
	}
	_, err = os.Stat(string(bytes.TrimSpace(libraries)))
	return errors.Is(err, fs.ErrNotExist)
}

// lastModule finds the module in cargo's events, since settings can move its target folder.
func lastModule(events []byte) (module string) {
	for line := range bytes.Lines(events) {
		var event struct {
			Filenames []string `json:"filenames"`
		}
		if json.Unmarshal(line, &event) != nil {
			continue // a macro may print anything
		}
		for _, file := range event.Filenames {
			if filepath.Ext(file) == ".wasm" {
				module = file
			}
		}
	}
	return module
}
