package harness

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

type HostileGuest struct {
	Cause   string            // part of what the operator is told
	Runaway bool              // only a deadline ends it
	In      map[string][]byte // a module for each place where the fault can be
}

// TinyGuests are assembled by the plugin package's wasmtest.
type TinyGuests struct {
	InCalls, AtLoad    []HostileGuest
	Printing, Refusing []byte
	PanicText          string
}

var guestPrinter = sync.OnceValues(func() (string, error) {
	return goBuild("guests", nil, "./host/internal/plugin/wasmtest/guests")
})

func AssembleGuests(t *testing.T) (guests TinyGuests) {
	out, err := exec.CommandContext(t.Context(), Built(t, guestPrinter)).Output()
	assert.Must(t, err)
	assert.Must(t, json.Unmarshal(out, &guests))
	if len(guests.InCalls) == 0 || len(guests.AtLoad) == 0 {
		t.Fatal("there are no hostile guests")
	}
	return guests
}

// GuestTable declares the module NAME.wasm as a plugin.
func GuestTable(name, timeout string) string {
	return fmt.Sprintf("[plugins.%s]\nwasm = \"%[1]s.wasm\"\ntimeout = %q\n", name, timeout)
}

func LinesWith(text, part string) (found string) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			found += line
		}
	}
	return found
}

// OwnRuleTable declares testdata/rule as the plugin "mine".
func OwnRuleTable(t *testing.T) string {
	return fmt.Sprintf("[plugins.mine]\nwasm = %q\ntimeout = \"2s\"\n", Built(t, OwnRule))
}
