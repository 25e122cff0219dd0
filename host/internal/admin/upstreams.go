package admin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/risk"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// upstreamTimeout bounds what a page waits for a server.
const upstreamTimeout = 30 * time.Second

// upstreamView leaves out the command, URL and headers, which may hold secrets.
type upstreamView struct {
	Name      string `json:"name"`
	Kind      string `json:"kind"`
	Isolation string `json:"isolation"`
	Policy    string `json:"policy"`
	ops.UpstreamStatus
}

type upstreamDetail struct {
	upstreamView
	PolicyText        string     `json:"policy_text"`
	PolicyFault       string     `json:"policy_fault,omitzero"`
	ReportMode        bool       `json:"report_mode"`
	RecommendedPolicy string     `json:"recommended_policy"`
	ToolsFault        string     `json:"tools_fault,omitzero"`
	Tools             []toolView `json:"tools"`
}

type toolView struct {
	Name            string `json:"name"`
	Description     string `json:"description"`
	Category        string `json:"category"`
	Risk            string `json:"risk"`
	Reason          string `json:"reason"`
	Unsure          bool   `json:"unsure"`
	Advice          string `json:"advice"`
	RecommendedRule string `json:"recommended_rule"`
	Verdict         string `json:"verdict"`
	Rule            string `json:"rule"`
	Line            int    `json:"line"`
}

func viewUpstream(u *config.Upstream, status ops.UpstreamStatus) upstreamView {
	view := upstreamView{Name: u.Name, Kind: "command", Isolation: u.Isolation, Policy: u.Policy, UpstreamStatus: status}
	if u.URL != "" {
		view.Kind = "url"
	} else if u.Builtin != "" {
		view.Kind = "builtin"
	}
	return view
}

func viewUpstreams(cfg *config.Config, status ops.Status) (views []upstreamView) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		views = append(views, viewUpstream(cfg.Upstreams[name], status.Upstreams[name]))
	}
	return views
}

func (a *API) listUpstreams(r *request) (any, error) {
	return viewUpstreams(r.set.Config, a.Gateway.Status(r.Context())), nil
}

func (a *API) showUpstream(r *request) (any, error) {
	u := r.set.Config.Upstreams[r.PathValue("name")]
	if u == nil {
		return nil, failf(http.StatusNotFound, "there is no such upstream")
	}
	inForce, err := r.set.For(r.Context(), u.Name, "")
	if err != nil {
		closed := viewUpstream(u, a.Gateway.Status(r.Context()).Upstreams[u.Name])
		return upstreamDetail{upstreamView: closed, PolicyFault: err.Error(), ToolsFault: "It is closed until its files load."}, nil
	}
	detail := upstreamDetail{ReportMode: inForce.Report}
	detail.PolicyText, detail.PolicyFault = policyText(inForce)
	ctx, cancel := context.WithTimeout(r.Context(), upstreamTimeout)
	defer cancel()
	route := upstream.Route{Pool: a.Core.Pool, Upstream: u.Name, Opener: inForce}
	if listing, err := route.Tools(ctx, nil, nil); err != nil {
		detail.ToolsFault = err.Error()
	} else {
		detail.rate(listing.Tools, inForce.Policy, r.set.Pins(u.Name))
	}
	detail.upstreamView = viewUpstream(u, a.Gateway.Status(r.Context()).Upstreams[u.Name])
	return detail, nil
}

// policyText never passes off an edited file as the policy in force.
func policyText(inForce *gate.Rules) (text, fault string) {
	if inForce.Source == "" {
		return "", ""
	}
	read, err := gateway.ReadPolicy(inForce.Source)
	if err != nil || policy.Hash(read) != inForce.Hash {
		return "", "The file is no longer the policy in force. The overview says whether its reload failed."
	}
	return string(read), ""
}

func (d *upstreamDetail) rate(tools []*upstream.Tool, p *policy.Policy, pins *pin.Pins) {
	var definitions []rawjson.Value
	byName := map[string]rawjson.Value{}
	for _, tool := range tools {
		definitions, byName[tool.Name] = append(definitions, tool.Definition), tool.Definition
	}
	report := risk.Rate(definitions)
	d.RecommendedPolicy = string(report.Policy())
	for _, rating := range report.Tools {
		definition := byName[rating.Tool]
		view := toolView{
			Name: rating.Tool, Description: definition.Get("description").Text(), Category: rating.Category, Risk: rating.Risk,
			Reason: rating.Why, Unsure: rating.Unsure, Advice: rating.Advice(), RecommendedRule: recommendedRule(rating),
		}
		view.Verdict, view.Rule = p.Verdict(rating.Tool)
		view.Line = p.Position(view.Rule).Line
		if view.Verdict != "hidden" && pins != nil && !pins.Holds(rating.Tool, definition) {
			view.Verdict, view.Rule, view.Line = "deny", "", 0
		}
		d.Tools = append(d.Tools, view)
	}
}

func recommendedRule(rating risk.Rating) string {
	if rating.Hide {
		return diag.Visible(fmt.Sprintf(`"hide": [%s]`, rawjson.Quote(rating.Tool)))
	}
	return diag.Visible(fmt.Sprintf("%s: %s", rawjson.Quote(rating.Tool), rating.Rule))
}
