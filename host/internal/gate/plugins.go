package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

type checkFunc func(context.Context, *plugin.Input) (plugin.Verdict, error)

// verdict is a plugin's, with its reason as the log and an approver may see it.
type verdict struct {
	plugin.Verdict
	kept string
}

// refusal is opening, and then the plugin's reason.
func (v verdict) refusal(code policy.Code, rule, opening string) *refusal {
	because := func(reason string) string {
		if reason == "" {
			return opening + "."
		}
		return opening + ": " + reason
	}
	return &refusal{Denial: policy.Denial{Code: code, Rule: rule, Reason: because(v.Reason)}, kept: because(v.kept)}
}

// consult shows a plugin the call, and the result if there is one.
func (p *passage) consult(ctx context.Context, use *policy.PluginUse, check checkFunc, result rawjson.Value) (verdict, error) {
	in := &plugin.Input{
		Tool: p.Tool, Arguments: p.judged.Arguments, Upstream: p.Grant.Upstream,
		Grant: p.Grant.Name, Labels: p.Grant.Labels, Time: p.Now(), Handle: p.namedHandle(), Result: result, Scrub: p.scrub,
	}
	said, err := check(ctx, in)
	outcome := "failed"
	if err == nil {
		outcome = [...]string{plugin.Deny: "deny", plugin.Allow: "allow", plugin.Ask: "ask"}[said.Decision]
	}
	if !p.dry {
		p.Metrics.Plugin(use.Name, outcome, p.Now().Sub(in.Time))
	}
	if err != nil || said.Decision == plugin.Allow {
		return verdict{Verdict: said}, err
	}
	return verdict{said, p.reasonToKeep(ctx, check, *in, said.Reason)}, nil
}

// runPlugins stops at a refusal, or at a replacement of the arguments, which
// everything but its author must then judge afresh.
func (p *passage) runPlugins(ctx context.Context) (rewritten bool, _ *refusal) {
	if p.Omit.Plugins {
		return false, nil
	}
	p.asker = nil
	for _, use := range p.Rules.Plugins(p.Tool) {
		if use == p.rewriter {
			continue
		}
		verdict, err := p.consult(ctx, use, p.Rules.Plugin(use).Check, nil)
		replaces := err == nil && verdict.Decision == plugin.Allow && verdict.Arguments != nil &&
			!bytes.Equal(verdict.Arguments, p.judged.Arguments)
		if replaces && p.rewriter == nil {
			p.judged.Arguments, p.rewriter = verdict.Arguments, use
			return true, nil
		}
		if replaces {
			err = fmt.Errorf("it replaced arguments that plugin %q had already replaced", p.rewriter.Name)
		}
		if r := p.enforce(p.heed(use, verdict, err)); r != nil {
			return false, r
		}
	}
	return false, nil
}

func (p *passage) heed(use *policy.PluginUse, verdict verdict, err error) *refusal {
	switch {
	case err != nil:
		r := refuse(policy.PluginFailed, use.Rule, "plugin %s could not judge this call to %s, so it was not run. Tell the operator if this happens again.", use.Name, p.Tool)
		return p.pluginFailed(r, use, err)
	case verdict.Decision == plugin.Allow:
		return nil
	case verdict.Decision == plugin.Ask:
		if p.asker == nil {
			p.asker = refuse(policy.ApprovalPending, use.Rule, "%s", verdict.kept)
		}
		return nil
	}
	return verdict.refusal(policy.PluginDenied, use.Rule, "plugin "+use.Name+" refused "+p.Tool)
}

func (p *passage) pluginFailed(r *refusal, use *policy.PluginUse, err error) *refusal {
	r.cause = errors.New(p.scrub(err.Error())) // which may quote a malformed verdict
	p.Log.Warn("plugin failed", "plugin", use.Name, "grant", p.Grant.Name, "error", r.cause)
	return r
}

// checkReply shows plugins a JSON-RPC error as a failed result, since its text
// can hold whatever a result can.
func (p *passage) checkReply(ctx context.Context, reply wire.Reply) (wire.Reply, *refusal) {
	result := reply.Result
	if reply.Error != nil {
		result = failedResult(string(reply.Error))
	}
	checked, withheld := p.checkResult(ctx, result)
	if bytes.Equal(checked, result) {
		return reply, nil
	}
	return wire.Reply{Result: checked}, withheld
}

// checkResult shows the result to each plugin that judges results, each getting
// what the last one left. Nothing is sent on before they have all seen it.
func (p *passage) checkResult(ctx context.Context, result rawjson.Value) (rawjson.Value, *refusal) {
	const withheld = "%s ran and was charged, but its result is withheld. Plugin %s %s"
	for _, use := range p.Rules.Plugins(p.Tool) {
		loaded := p.Rules.Plugin(use)
		if !loaded.ChecksResults() {
			continue
		}
		var r *refusal
		switch verdict, err := p.consult(ctx, use, loaded.CheckResult, result); {
		case err != nil:
			r = p.pluginFailed(refuse(policy.ResultWithheld, use.Rule, withheld, p.Tool, use.Name, "could not judge it. Do not simply repeat the call."), use, err)
		case verdict.Decision != plugin.Allow:
			r = verdict.refusal(policy.ResultWithheld, use.Rule, fmt.Sprintf(withheld, p.Tool, use.Name, "refused it"))
		case verdict.Result != nil && !bytes.Equal(verdict.Result, result):
			result, p.redactors = verdict.Result, append(p.redactors, use.Name)
			p.Metrics.Redaction(use.Name)
		}
		if p.enforce(r) != nil {
			return nil, r
		}
	}
	return result, nil
}
