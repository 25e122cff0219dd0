package endpoint

import (
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// serverCapabilities is what the upstream offers, less what the policy closes.
func serverCapabilities(offered rawjson.Value, r *gate.Rules) rawjson.Value {
	// A reload changes the tools, whatever the upstream does.
	offered = withoutTasks(offered).With("tools", offered.Get("tools").With("listChanged", rawjson.Yes))
	for capability, methods := range map[string][]mcp.MCPMethod{
		"resources":   {mcp.MethodResourcesList, mcp.MethodResourcesTemplatesList, mcp.MethodResourcesRead, mcp.MethodResourcesSubscribe},
		"prompts":     {mcp.MethodPromptsList, mcp.MethodPromptsGet},
		"completions": {mcp.MethodCompletionComplete},
	} {
		open := false
		for _, method := range methods {
			open = open || r.Opens(string(method))
		}
		if !open {
			offered = offered.With(capability, nil)
		}
	}
	for _, change := range wire.ListChanges {
		if !r.Opens(change.Method) {
			offered = withoutMember(offered, change.Capability, "listChanged")
		}
	}
	if !r.Opens(wire.Subscribe) {
		offered = withoutMember(offered, "resources", "subscribe")
	}
	return offered
}

// clientCapabilities is what the client declares, less what the policy closes.
func clientCapabilities(declared rawjson.Value, r *gate.Rules) rawjson.Value {
	declared = withoutTasks(declared)
	for method, capability := range wire.InputRequestCapabilities {
		if declared.Get(capability) != nil && !r.Opens(method) {
			declared = declared.With(capability, nil)
		}
	}
	return declared
}

// withoutTasks leaves out tasks in both their forms: a task's result is fetched
// apart from its call, and would pass by the gate.
func withoutTasks(capabilities rawjson.Value) rawjson.Value {
	return withoutMember(capabilities.With("tasks", nil), "extensions", "io.modelcontextprotocol/tasks")
}

func withoutMember(capabilities rawjson.Value, capability, member string) rawjson.Value {
	if capabilities.Get(capability).Get(member) == nil {
		return capabilities
	}
	return capabilities.With(capability, capabilities.Get(capability).With(member, nil))
}

func opensInputRequests(r *gate.Rules) bool {
	for method := range wire.InputRequestCapabilities {
		if r.Opens(method) {
			return true
		}
	}
	return false
}

// declares reports whether a client has the capability behind an input request. A
// method that we do not know needs none.
func declares(capabilities rawjson.Value, method string) bool {
	capability, known := wire.InputRequestCapabilities[method]
	return !known || !capabilities.Get(capability).Missing()
}

// checkInputRequests refuses the input requests that a client may not or cannot be asked.
func checkInputRequests(requests, capabilities rawjson.Value, r *gate.Rules) error {
	const maxInputRequests = 64
	count := 0
	for _, inputRequest := range requests.Members() {
		named, lookalike := inputRequest.Lookup("method")
		method := named.Text()
		if count++; count > maxInputRequests {
			return wire.Errorf(wire.CodePastBound, "it asked more than %d questions at once", maxInputRequests)
		}
		if lookalike != "" || !isInputRequest(method) || !r.Opens(method) {
			return wire.Errorf(wire.CodeRefused, "the policy does not open %q under \"methods\"", method)
		}
		if !declares(capabilities, method) {
			capability := wire.InputRequestCapabilities[method]
			missing := wire.Errorf(mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, "the client has not declared the capability %q", capability)
			missing.Data = rawjson.Empty.With("requiredCapabilities", rawjson.Empty.With(capability, rawjson.Empty))
			return missing
		}
	}
	return nil
}

// isInputRequest keeps a server from using, in reverse, a method that is open for clients.
func isInputRequest(method string) bool {
	return method != "" && method != wire.CallTool && method != wire.ListTools && method != wire.Initialize
}

// wanted reports whether a client that asked for logs from level up gets a notification.
func wanted(method string, params rawjson.Value, level string) bool {
	return method != wire.LogMessage || wire.Severity(params.Get("level").Text()) >= wire.Severity(level)
}
