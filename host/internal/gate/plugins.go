package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// PluginRun is one question that was put to a plugin.
type PluginRun struct {
	Name    string
	Outcome string // allow, deny, ask or failed
	Took    time.Duration
}

type checkFunc func(context.Context, *plugin.Input) (plugin.Verdict, error)

// verdict is a plugin's, with its reason as the log and an approver may see it.
type verdict struct {
	plugin.Verdict
	kept string
}

// denial is opening, and then the plugin's reason.
func (v verdict) denial(code policy.Code, rule, opening string) *Denial {
	because := func(reason string) string {
		if reason == "" {
			return opening + "."
		}
		return opening + ": " + reason
	}
	return &Denial{Denial: policy.Denial{Code: code, Rule: rule, Reason: because(v.Reason)}, kept: because(v.kept)}
}

// consult shows a plugin the call, and the result if there is one.
func (d *Decision) consult(ctx context.Context, use *policy.PluginUse, check checkFunc, result rawjson.Value) (verdict, error) {
	in := &plugin.Input{
		Tool: d.Tool, Arguments: d.judged.Arguments, Upstream: d.Target.Upstream,
		Grant: d.Grant.Name, Labels: d.Grant.Labels, Time: d.gate.Now(), Result: result, Scrub: d.scrub,
	}
	if d.claim != nil && d.claim.Named != nil {
		in.Handle = rawjson.Empty.With("id", rawjson.Quote(d.claim.Named.IDs[0])).With("attributes", d.claim.Named.Attributes)
	}
	said, err := check(ctx, in)
	run := PluginRun{use.Name, "failed", d.gate.Now().Sub(in.Time)}
	if err == nil {
		run.Outcome = [...]string{plugin.Deny: "deny", plugin.Allow: "allow", plugin.Ask: "ask"}[said.Decision]
	}
	if d.Plugins = append(d.Plugins, run); err != nil || said.Decision == plugin.Allow {
		return verdict{Verdict: said}, err
	}
	return verdict{said, d.reasonToKeep(ctx, check, *in, said.Reason)}, nil
}

// checkPlugins stops at a denial, or at a replacement of the arguments, which
// everything but its author must then judge afresh.
func (d *Decision) checkPlugins(ctx context.Context) *Denial {
	d.Approval = nil
	for _, use := range d.Target.Rules.Plugins(d.Tool) {
		if use == d.rewriter {
			continue
		}
		verdict, err := d.consult(ctx, use, d.Target.Rules.Modules[use].Check, nil)
		replaces := err == nil && verdict.Decision == plugin.Allow && verdict.Arguments != nil &&
			!bytes.Equal(verdict.Arguments, d.judged.Arguments)
		if replaces && d.rewriter == nil {
			d.judged.Arguments, d.rewriter = verdict.Arguments, use
			return nil
		}
		if replaces {
			err = fmt.Errorf("it replaced arguments that plugin %q had already replaced", d.rewriter.Name)
		}
		if denial := d.enforce(d.heed(use, verdict, err)); denial != nil {
			return denial
		}
	}
	return nil
}

func (d *Decision) heed(use *policy.PluginUse, verdict verdict, err error) *Denial {
	switch {
	case err != nil:
		failed := deny(policy.PluginFailed, use.Rule, "plugin %s could not judge this call to %s, so it was not run. Tell the operator if this happens again.", use.Name, d.Tool)
		return d.pluginFailed(failed, use, err)
	case verdict.Decision == plugin.Allow:
		return nil
	case verdict.Decision == plugin.Ask:
		d.Approval = cmp.Or(d.Approval, d.pending(use.Rule, verdict.kept))
		return nil
	}
	return verdict.denial(policy.PluginDenied, use.Rule, "plugin "+use.Name+" refused "+d.Tool)
}

func (d *Decision) pluginFailed(denial *Denial, use *policy.PluginUse, err error) *Denial {
	denial.cause = errors.New(d.scrub(err.Error())) // which may quote a malformed verdict
	d.gate.Log.Warn("plugin failed", "plugin", use.Name, "grant", d.Grant.Name, "error", denial.cause)
	return denial
}

// checkResult shows the reply to each plugin that judges results, each getting what the last one
// left. A JSON-RPC error is shown as a failed result, since its text can hold whatever a result can.
func (a *Admission) checkResult(ctx context.Context, reply wire.Reply) (wire.Reply, *Denial) {
	const withheld = "%s ran and was charged, but its result is withheld. Plugin %s %s"
	for _, use := range a.Target.Rules.Plugins(a.Tool) {
		module, result := a.Target.Rules.Modules[use], reply.Result
		if !module.ChecksResults() {
			continue
		}
		if reply.Error != nil {
			result = failedResult(string(reply.Error))
		}
		var denial *Denial
		switch verdict, err := a.consult(ctx, use, module.CheckResult, result); {
		case err != nil:
			denial = a.pluginFailed(deny(policy.ResultWithheld, use.Rule, withheld, a.Tool, use.Name, "could not judge it. Do not simply repeat the call."), use, err)
		case verdict.Decision != plugin.Allow:
			denial = verdict.denial(policy.ResultWithheld, use.Rule, fmt.Sprintf(withheld, a.Tool, use.Name, "refused it"))
		case verdict.Result != nil && !bytes.Equal(verdict.Result, result):
			reply, a.Outcome.Redacted = wire.Reply{Result: verdict.Result}, append(a.Outcome.Redacted, use.Name)
		}
		if a.enforce(denial) != nil {
			return wire.Reply{}, denial
		}
	}
	return reply, nil
}
