package plugins_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate-mcp/toolgate/plugins"
)

func TestNames(t *testing.T) {
	if names := plugins.Names(); !slices.Contains(names, "package-allowlist") {
		t.Errorf("Names() = %q", names)
	}
	for _, name := range []string{"", "package_allowlist", "../wasm/package-allowlist"} {
		if _, err := plugins.Wasm(name); err == nil || !strings.Contains(err.Error(), "bundled: image-allowlist, package-allowlist, path-guard, secret-guard") {
			t.Errorf("Wasm(%q): %v", name, err)
		}
	}
}

var compiled = wazero.NewCompilationCache()

func startAllowlist(t testing.TB) instance {
	t.Helper()
	wasm, err := plugins.Wasm("package-allowlist")
	if err != nil {
		t.Fatal(err)
	}
	return start(t, wazero.NewRuntimeConfig().WithCompilationCache(compiled), wasm)
}

const pipConfig = `{"arguments":{"packages":"pip"},"allow":{"pip":["numpy","pandas"]}}`

func TestCommittedModuleGivesEveryCaseItsVerdict(t *testing.T) {
	data, err := os.ReadFile("../testdata/package-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Ecosystem         string
		Allow, Spec, Want json.RawMessage
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	in := startAllowlist(t)
	for _, c := range cases {
		in.expect("configure", `{"arguments":{"p":"`+c.Ecosystem+`"},"allow":{"`+c.Ecosystem+`":`+string(c.Allow)+`}}`, "")
		in.expect("check", input(`{"p":[`+string(c.Spec)+`]}`), `{"decision":`+string(c.Want))
	}
}

var largeArguments = map[string]string{
	"code":     `{"code":"` + strings.Repeat(`print(1)\n`, 1<<20/10) + `","packages":["numpy","left-pad"]}`,
	"packages": `{"packages":[` + strings.Repeat(`"numpy",`, 1<<20/8) + `"left-pad"]}`,
	"versions": `{"packages":[` + strings.Repeat(`"NumPy>=1.26,<2",`, 1<<20/17) + `"left-pad"]}`,
}

func TestMebibyteArgumentLeavesMemoryToSpare(t *testing.T) {
	for name, arguments := range largeArguments {
		in := startAllowlist(t)
		in.expect("configure", pipConfig, "")
		in.expect("check", input(arguments), `\"left-pad\" is not on the allowlist`)
		if size := len(in.memory()); size > 16<<20 {
			t.Errorf("%s: memory grew to %d bytes", name, size)
		}
	}
}

// The gateway pays for each page that a call changes, and replaces an instance whose memory grew.
func TestUsualCallChangesFewPages(t *testing.T) {
	const page, most = 4096, 24
	for _, spec := range []string{"numpy>=1.26", "left-pad"} {
		in := startAllowlist(t)
		in.expect("configure", pipConfig, "")
		before := bytes.Clone(in.memory())
		in.send("check", input(`{"session":"s","packages":["pandas","`+spec+`"]}`))
		after := in.memory()
		if len(after) != len(before) {
			t.Fatalf("%s: memory grew from %d to %d bytes", spec, len(before), len(after))
		}
		changed := 0
		for i := 0; i < len(after); i += page {
			if !bytes.Equal(before[i:i+page], after[i:i+page]) {
				changed++
			}
		}
		if t.Logf("%s: %d of %d pages changed", spec, changed, len(after)/page); changed > most {
			t.Errorf("%s: want at most %d", spec, most)
		}
	}
}

func BenchmarkAllowlist(b *testing.B) {
	run := func(name, arguments string) {
		b.Run(name, func(b *testing.B) {
			in, call := startAllowlist(b), input(arguments)
			in.expect("configure", pipConfig, "")
			for b.Loop() {
				in.send("check", call)
			}
		})
	}
	run("usual", `{"session":"s","packages":["pandas","numpy>=1.26"]}`)
	for name, arguments := range largeArguments {
		run("1MiB/"+name, arguments)
	}
}
