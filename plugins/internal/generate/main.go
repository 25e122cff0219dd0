// Command generate builds each NAME/main.go below the current folder into wasm/NAME.wasm.gz.
// For one version of Go, the same source gives the same bytes on any machine.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// versionFile names the Go that built the modules, since another gives other bytes.
const versionFile = "wasm/go-version"

func main() {
	checkOnly := flag.Bool("check", false, "write nothing, and fail if a committed module differs from its source")
	flag.Parse()
	if err := run(*checkOnly); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(checkOnly bool) error {
	mains, _ := filepath.Glob("*/main.go") // fails only on a malformed pattern
	if len(mains) == 0 {
		return errors.New("no plugins here: run go generate ./plugins")
	}
	var names []string
	for _, file := range mains {
		names = append(names, filepath.Dir(file))
	}
	slices.Sort(names)
	version, err := goCommand("env", "GOVERSION").Output()
	if err != nil {
		return err
	}
	if checkOnly {
		return check(names, version)
	}
	return generate(names, version)
}

func generate(names []string, version []byte) error {
	for _, name := range names {
		module, err := build(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := writeCompressed(filepath.Join("wasm", name+".wasm.gz"), module); err != nil {
			return err
		}
	}
	return os.WriteFile(versionFile, version, 0o644)
}

func build(name string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "toolgate-plugin-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	module := filepath.Join(dir, "plugin.wasm")
	// Without a build id, editing a comment in place leaves the module as it is.
	cmd := goCommand("build", "-trimpath", "-buildvcs=false", "-ldflags=-s -buildid=",
		"-buildmode=c-shared", "-o", module, "./"+name)
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(module)
}

func goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	// An empty variable falls back on what go env -w saved, so that file is switched off too.
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0",
		"GOENV=off", "GOWORK=off", "GOFLAGS=", "GOEXPERIMENT=", "GOWASM=", "GOFIPS140=off")
	cmd.Stderr = os.Stderr
	return cmd
}

func writeCompressed(path string, module []byte) error {
	var compressed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&compressed, gzip.BestCompression) // fails only on an unknown level
	_, err := w.Write(module)
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, compressed.Bytes(), 0o644)
}
