package plugindev

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	// A case is timed over repeats, since an instance's first call is slower than the rest.
	maxRepeats   = 20
	repeatBudget = 20 * time.Millisecond

	maxShown = 200 // bytes of a value in a difference
)

// Outcome is how one case went.
type Outcome struct {
	Name string `json:"name"`
	diag.Position
	Passed       bool     `json:"passed"`
	Got          *Answer  `json:"got"`          // nil if the plugin failed
	Microseconds float64  `json:"microseconds"` // per call, at the median; 0 if the plugin failed
	Differences  []string `json:"differences"`
}

// Run runs cases against a module in the gateway's plugin host, with its default
// bounds. What the guest prints goes to output.
func Run(ctx context.Context, spec plugin.Spec, cases []Case, output io.Writer) ([]Outcome, error) {
	r := runner{spec: spec}
	host := plugin.NewHost(plugin.Options{Log: slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: &r.logLevel}))})
	defer host.Close()
	r.host = host
	outcomes := make([]Outcome, len(cases))
	for i, c := range cases {
		outcomes[i] = r.run(ctx, c)
	}
	return outcomes, nil
}

type runner struct {
	host     *plugin.Host
	spec     plugin.Spec
	loaded   *plugin.Plugin // stays open until the next is loaded, which then shares its compiled code
	logLevel slog.LevelVar
}

func (r *runner) run(ctx context.Context, c Case) Outcome {
	outcome := Outcome{Name: c.name, Position: c.at}
	verdict, took, err := r.judge(ctx, c)
	if err != nil {
		outcome.Differences = []string{err.Error()}
		return outcome
	}
	names := map[plugin.Decision]string{plugin.Allow: "allow", plugin.Deny: "deny", plugin.Ask: "ask"}
	outcome.Got = &Answer{Decision: names[verdict.Decision], Reason: verdict.Reason, Arguments: verdict.Arguments, Result: verdict.Result}
	outcome.Microseconds = float64(took) / float64(time.Microsecond)
	outcome.Differences = compare(*outcome.Got, c.want)
	outcome.Passed = len(outcome.Differences) == 0
	return outcome
}

func (r *runner) load(ctx context.Context, config rawjson.Value) error {
	r.spec.Config = config
	next, err := r.host.Load(ctx, r.spec)
	if err != nil {
		return err
	}
	if r.loaded != nil {
		r.loaded.Close()
	}
	r.loaded = next
	return nil
}

func (r *runner) judge(ctx context.Context, c Case) (verdict plugin.Verdict, median time.Duration, err error) {
	if err := r.load(ctx, c.config); err != nil {
		return verdict, 0, err
	}
	check := r.loaded.Check
	if c.input.Result != nil {
		if !r.loaded.ChecksResults() {
			return verdict, 0, errors.New(`the case gives a "result", but the plugin has no result rule`)
		}
		check = r.loaded.CheckResult
	}
	defer r.logLevel.Set(slog.LevelInfo)
	var times []time.Duration
	for first := time.Now(); err == nil && len(times) <= maxRepeats && (times == nil || time.Since(first) < repeatBudget); {
		start := time.Now()
		verdict, err = check(ctx, &c.input)
		times = append(times, time.Since(start))
		r.logLevel.Set(slog.LevelError) // the repeats would print the same again
	}
	slices.Sort(times)
	return verdict, times[(len(times)-1)/2], err
}

// compare counts a replacement that the case does not expect as a difference.
func compare(got, want Answer) (differences []string) {
	if got.Decision != want.Decision {
		difference := fmt.Sprintf("decision: got %s, want %s", got.Decision, want.Decision)
		if got.Reason != "" {
			difference += fmt.Sprintf("; the reason was %q", got.Reason)
		}
		return []string{difference}
	}
	if !strings.Contains(got.Reason, want.Reason) {
		differences = append(differences, fmt.Sprintf("reason: got %q, want it to contain %q", got.Reason, want.Reason))
	}
	return slices.Concat(differences,
		compareValues("replacement arguments", got.Arguments, want.Arguments),
		compareValues("replacement result", got.Result, want.Result))
}

// compareValues names the innermost places at which two values differ.
func compareValues(path string, got, want rawjson.Value) (differences []string) {
	switch {
	case got == nil && want == nil, got != nil && want != nil && bytes.Equal(got.Canonical(), want.Canonical()):
		return nil
	case got.Kind() == rawjson.Object && want.Kind() == rawjson.Object:
		for name, member := range want.Members() {
			differences = append(differences, compareValues(path+"."+name, got.Get(name), member)...)
		}
		for name, member := range got.Members() {
			if want.Get(name) == nil {
				differences = append(differences, compareValues(path+"."+name, member, nil)...)
			}
		}
	case got.Kind() == rawjson.List && want.Kind() == rawjson.List:
		if gots, wants := slices.Collect(got.Elements()), slices.Collect(want.Elements()); len(gots) == len(wants) {
			for i := range gots {
				differences = append(differences, compareValues(fmt.Sprintf("%s[%d]", path, i), gots[i], wants[i])...)
			}
		}
	}
	if differences == nil {
		return []string{fmt.Sprintf("%s: got %s, want %s", path, shown(got), shown(want))}
	}
	return differences
}

func shown(v rawjson.Value) string {
	if v == nil {
		return "none"
	}
	return diag.Clip(string(v), maxShown)
}
