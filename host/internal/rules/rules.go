// Package rules loads policies with the plugins that they use. serve and check
// share it, so what passes the one runs in the other.
package rules

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/policies"
)

// Rules is a policy whose plugins are ready to run.
type Rules struct {
	*policy.Policy
	Source  string // the absolute path, or "builtin:NAME"
	Fault   error  // set on the stand-in for rules that do not load, which denies every call
	plugins map[*policy.PluginUse]*plugin.Plugin
	sharers atomic.Int64 // the later Sets that keep it as the last good version
}

// Closed stands in for rules that do not load.
func Closed(fault error) *Rules { return &Rules{Policy: policy.DenyAll(), Fault: fault} }

// KeepsState reports whether a process holds what its agent would lose with it.
func (r *Rules) KeepsState() bool { return r.NeedsOwnProcess }

// Plugin is the loaded plugin for one of the policy's uses.
func (r *Rules) Plugin(use *policy.PluginUse) *plugin.Plugin { return r.plugins[use] }

func (r *Rules) close() {
	if r.sharers.Add(-1) >= 0 {
		return
	}
	for _, p := range r.plugins {
		p.Close()
	}
}

// ReadPolicy is the text of a policy file, or of a preset named "builtin:NAME".
func ReadPolicy(source string) ([]byte, error) {
	name, builtin := strings.CutPrefix(source, config.PresetPrefix)
	if !builtin {
		return diag.ReadText(source)
	}
	if text, ok := policies.Text(name); ok {
		return text, nil
	}
	return nil, fmt.Errorf("there is no preset of that name, only %s", strings.Join(policies.Names(), ", "))
}
