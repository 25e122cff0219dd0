package plugin

import (
	"bytes"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	vectorsRoot = "../../../"
	vectorsDir  = vectorsRoot + "testdata/abi/"
	rustTarget  = "wasm32-unknown-unknown"
)

// A vector is described in testdata/abi/README.md.
type vector struct {
	Name      string         `json:"name"`
	WAT       bool           `json:"wat"`
	Config    jsontext.Value `json:"config"`
	Input     vectorInput    `json:"input"`
	Verdict   jsontext.Value `json:"verdict"`
	LoadError string         `json:"load_error"`
	Failure   string         `json:"failure"`
	Log       string         `json:"log"`
}

type vectorInput struct {
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments"`
	Upstream  string         `json:"upstream"`
	Grant     struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"grant"`
	Time   time.Time      `json:"time"`
	Handle jsontext.Value `json:"handle"`
	Result jsontext.Value `json:"result"`
}

func TestVectors(t *testing.T) {
	vectors := readVectors(t)
	for language, build := range map[string]func(testing.TB) []byte{"go": goVectorGuest, "rust": rustVectorGuest, "wat": watVectorGuest} {
		t.Run(language, func(t *testing.T) {
			var log bytes.Buffer
			h := newHost(t, Options{Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
			spec := Spec{Name: language, Wasm: build(t), Timeout: patient}
			load(t, h, spec) // keeps the compiled code for every vector
			for _, v := range vectors {
				if language == "wat" && !v.WAT {
					continue
				}
				t.Run(v.Name, func(t *testing.T) {
					log.Reset()
					v.run(t, h, spec)
					if !strings.Contains(log.String(), v.Log) {
						t.Errorf("the log lacks %q: %s", v.Log, &log)
					}
				})
			}
		})
	}
}

func (v *vector) run(t *testing.T, h *Host, spec Spec) {
	spec.Config = vectorValue(t, v.Config)
	if v.LoadError != "" {
		_, err := h.Load(t.Context(), spec)
		wantError(t, err, v.LoadError)
		return
	}
	p, in := load(t, h, spec), v.Input.forHost(t)
	judge, ofResult := p.Check, v.Input.Result != nil
	if ofResult {
		judge = p.CheckResult
	}
	got, err := judge(t.Context(), in)
	if v.Failure != "" {
		wantError(t, err, v.Failure)
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	want := vectorValue(t, v.Verdict)
	decision := map[Decision]string{Allow: "allow", Deny: "deny", Ask: "ask"}[got.Decision]
	if decision != want.Get("decision").Text() || got.Reason != want.Get("reason").Text() ||
		!sameButForEscapes(t, got.Arguments, want.Get("arguments")) || !sameButForEscapes(t, got.Result, want.Get("result")) {
		t.Errorf("got %s %q, arguments %.200s, result %.200s; want %.300s", decision, got.Reason, got.Arguments, got.Result, want)
	}
}

func (in *vectorInput) forHost(t *testing.T) *Input {
	return &Input{
		Tool: in.Tool, Arguments: vectorValue(t, in.Arguments), Upstream: in.Upstream, Grant: in.Grant.Name,
		Labels: in.Grant.Labels, Time: in.Time, Handle: vectorValue(t, in.Handle), Result: vectorValue(t, in.Result),
	}
}

func sameButForEscapes(t *testing.T, a, b rawjson.Value) bool {
	if a.Missing() || b.Missing() {
		return a.Missing() == b.Missing()
	}
	respell := func(v rawjson.Value) []byte {
		out, err := jsontext.AppendFormat(nil, []byte(v))
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	return bytes.Equal(respell(a), respell(b))
}

func vectorValue(t *testing.T, raw jsontext.Value) rawjson.Value {
	if raw == nil {
		return nil
	}
	v, err := rawjson.Parse(raw.Clone(), rawjson.DefaultDepth)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func readVectors(t *testing.T) []vector {
	var file struct {
		Version int      `json:"version"`
		Vectors []vector `json:"vectors"`
	}
	text := bytes.ReplaceAll(vectorFile(t, vectorsDir+"vectors.json"), []byte("$1MiB"), bytes.Repeat([]byte("x"), 1<<20))
	if err := json.Unmarshal(text, &file, json.RejectUnknownMembers(true)); err != nil || file.Version != 1 {
		t.Fatalf("version %d: %v", file.Version, err)
	}
	return file.Vectors
}

// The SDK's example has neither a config nor a result rule.
func TestVectorsRustExampleGetsOnlyWhatItRegisters(t *testing.T) {
	h := newHost(t, Options{})
	spec := Spec{Name: "rule", Wasm: cargoGuest(t, vectorsRoot+"sdk/rust", "examples/rule.wasm", "--example=rule")}
	p := load(t, h, spec)
	if p.ChecksResults() {
		t.Error("it exports check_result")
	}
	mustAllow(t, p, &Input{Grant: "alice", Arguments: rawjson.Value(`{"name":"alice-1"}`)})
	spec.Config = rawjson.Value(`{"prefix":"a"}`)
	_, err := h.Load(t.Context(), spec)
	wantError(t, err, "takes no config")
}

func goVectorGuest(t testing.TB) []byte {
	out := filepath.Join(t.TempDir(), "guest.wasm")
	cmd := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-buildmode=c-shared", "-o", out, vectorsDir+"go")
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	return compileVectorGuest(t, cmd, out)
}

func rustVectorGuest(t testing.TB) []byte { return cargoGuest(t, vectorsDir+"rust", "vectors.wasm") }

func cargoGuest(t testing.TB, crate, artifact string, flags ...string) []byte {
	needCompiler(t, "cargo")
	libraries, err := exec.CommandContext(t.Context(), "rustc", "--print=target-libdir", "--target="+rustTarget).Output()
	if _, absent := os.Stat(strings.TrimSpace(string(libraries))); err != nil || absent != nil {
		lackCompiler(t, "Rust's "+rustTarget+" target")
	}
	cmd := exec.CommandContext(t.Context(), "cargo", "build", "--offline", "--release", "--target="+rustTarget, "--target-dir=target")
	cmd.Args, cmd.Dir = append(cmd.Args, flags...), crate
	return compileVectorGuest(t, cmd, filepath.Join(crate, "target", rustTarget, "release", artifact))
}

func watVectorGuest(t testing.TB) []byte {
	needCompiler(t, "wat2wasm")
	_, source, _ := strings.Cut(string(vectorFile(t, vectorsRoot+"docs/plugin-abi.md")), "```wat")
	source, _, _ = strings.Cut(source, "```")
	out := filepath.Join(t.TempDir(), "guest.wasm")
	cmd := exec.CommandContext(t.Context(), "wat2wasm", "-", "-o", out)
	cmd.Stdin = strings.NewReader(source)
	return compileVectorGuest(t, cmd, out)
}

func needCompiler(t testing.TB, program string) {
	if _, err := exec.LookPath(program); err != nil {
		lackCompiler(t, program)
	}
}

func lackCompiler(t testing.TB, what string) {
	reason := what + " is missing: run .ci/rust and put testdata/peers/.installed/rust/bin on PATH"
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func compileVectorGuest(t testing.TB, cmd *exec.Cmd, artifact string) []byte {
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return vectorFile(t, artifact)
}

func vectorFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func BenchmarkRustSDK(b *testing.B) {
	p := load(b, newHost(b, Options{}), Spec{Name: "rust", Wasm: rustVectorGuest(b)})
	for name, padding := range map[string]int{"300B": 150, "1MiB": 1 << 20} {
		in := &Input{Tool: "run", Grant: "alice", Time: time.Now(), Arguments: rawjson.Encode(map[string]any{"cpus": 1, "note": strings.Repeat("x", padding)})}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if v, err := p.Check(b.Context(), in); err != nil || v.Decision != Allow {
					b.Fatal(v, err)
				}
			}
		})
	}
}
