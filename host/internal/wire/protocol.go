package wire

import (
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// The methods that the gateway treats specially.
const (
	Initialize       = string(mcp.MethodInitialize)
	Initialized      = string(mcp.MethodNotificationInitialized)
	Discover         = string(mcp.MethodServerDiscover)
	Ping             = string(mcp.MethodPing)
	ListTools        = string(mcp.MethodToolsList)
	CallTool         = string(mcp.MethodToolsCall)
	GetPrompt        = string(mcp.MethodPromptsGet)
	ReadResource     = string(mcp.MethodResourcesRead)
	Subscribe        = string(mcp.MethodResourcesSubscribe)
	Unsubscribe      = string(mcp.MethodResourcesUnsubscribe)
	Listen           = string(mcp.MethodSubscriptionsListen)
	Acknowledged     = string(mcp.MethodNotificationSubscriptionsAcknowledged)
	SetLogLevel      = string(mcp.MethodSetLogLevel)
	Cancelled        = string(mcp.MethodNotificationCancelled)
	Progress         = string(mcp.MethodNotificationProgress)
	LogMessage       = string(mcp.MethodNotificationMessage)
	ToolsChanged     = string(mcp.MethodNotificationToolsListChanged)
	PromptsChanged   = string(mcp.MethodNotificationPromptsListChanged)
	ResourcesChanged = string(mcp.MethodNotificationResourcesListChanged)
	ResourceUpdated  = string(mcp.MethodNotificationResourceUpdated)
)

// InputRequestCapabilities is the client capability behind each input request that a
// server may ask.
var InputRequestCapabilities = map[string]string{
	string(mcp.MethodElicitationCreate):     "elicitation",
	string(mcp.MethodSamplingCreateMessage): "sampling",
	string(mcp.MethodListRoots):             "roots",
}

// ListChange is one kind of list whose changes a client can listen for.
type ListChange struct {
	Capability string // the server capability that announces it
	Filter     string // its key in a subscriptions/listen filter
	Method     string
}

// ListChanges are all the kinds.
var ListChanges = []ListChange{
	{"tools", "toolsListChanged", ToolsChanged},
	{"prompts", "promptsListChanged", PromptsChanged},
	{"resources", "resourcesListChanged", ResourcesChanged},
}

// TakesInput reports whether a modern server may answer method by asking for input.
func TakesInput(method string) bool {
	return method == CallTool || method == GetPrompt || method == ReadResource
}

// Subject is what the Mcp-Name header of a request mirrors.
func Subject(method string, params rawjson.Value) rawjson.Value {
	return params.Get(subjectName(method))
}

func subjectName(method string) string {
	if method == ReadResource {
		return "uri"
	}
	return "name"
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Severity orders log levels from 0 for debug. It is -1 for an unknown level.
func Severity(level string) int { return slices.Index(logLevels, level) }
