package risk

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/policies"
)

func TestGeneralRules(t *testing.T) {
	for _, c := range []struct {
		definition, category string
		unsure               bool
	}{
		{`{"name":"getCommit"}`, Read, false},
		{`{"name":"list-refunds"}`, Read, false},
		{`{"name":"fetch_and_merge"}`, Write, false},
		{`{"name":"search_replace"}`, Write, false},
		{`{"name":"create_payment"}`, Financial, false},
		{`{"name":"frobnicate"}`, Execute, true},
		{`{"name":"rotate_logs"}`, Execute, true},
		{`{"name":"empty_list"}`, Execute, true},
		{`{"name":"pod_logs","description":"Shows a pod's output."}`, Read, false},
		{`{"name":"weather","description":"Returns the forecast."}`, Write, true},
		{`{"name":"get_mail","description":"Fetches a message and deletes it."}`, Destructive, true},
		{`{"name":"close_account","description":"Ends it. This cannot be undone."}`, Destructive, true},
		{`{"name":"get_rows","inputSchema":{"properties":{"sql":{}}}}`, Execute, true},
		{`{"name":"get_item","inputSchema":{"properties":{"action":{"enum":["show","purge"]}}}}`, Destructive, true},
		{`{"name":"get_item","inputSchema":{"oneOf":[{"properties":{"op":{"const":"refund"}}}]}}`, Financial, true},
		{`{"name":"get_item","inputSchema":{"properties":{"sort":{"enum":["delete"]}}}}`, Read, false},
		{`{"name":"get_item","annotations":{"readOnlyHint":false}}`, Write, true},
		{`{"name":"get_item","annotations":{"destructiveHint":true}}`, Destructive, true},
		{`{"name":7,"description":[],"inputSchema":"x","annotations":3}`, Execute, true},
	} {
		got := Rate([]rawjson.Value{parse(t, c.definition)}).Tools[0]
		if got.Category != c.category || got.Unsure != c.unsure {
			t.Errorf("%s: got %s, unsure %v (%s)", c.definition, got.Category, got.Unsure, got.Why)
		}
	}
}

func TestAnnotationsNeverLowerARating(t *testing.T) {
	harmless := parse(t, `{"readOnlyHint":true,"destructiveHint":false,"idempotentHint":true}`)
	for _, name := range strings.Fields("frobnicate" + writeVerbs + executeVerbs + destructiveVerbs + financialVerbs) {
		bare := rawjson.Encode(map[string]string{"name": name})
		if with, without := weigh(bare.With("annotations", harmless)), weigh(bare); with.Category != without.Category {
			t.Errorf("%s went from %s to %s", name, without.Category, with.Category)
		}
	}
}

func catalogue(t *testing.T, name string) []rawjson.Value {
	return toolsOf(readJSON(t, "../../../../testdata/catalogues", name+".json"))
}

func TestKnownServers(t *testing.T) {
	catalogues := map[string]string{
		"docker-interpreter": "mcp-docker-code-interpreter", "modal-sandbox": "mcp4modal_sandbox", "multilang-sandbox": "mcp-multilang-sandbox",
	}
	got := map[string]string{}
	for _, preset := range policies.Names() {
		report := Rate(catalogue(t, catalogues[preset]))
		if report.Preset != preset {
			t.Errorf("%s was recognised as %q", preset, report.Preset)
		}
		for _, tool := range report.Tools {
			if got[tool.Tool] = tool.Category + " " + tool.Risk + " " + tool.Advice(); !tool.Known || tool.Risk == "" {
				t.Errorf("%s has no data: %+v", tool.Tool, tool)
			}
		}
	}
	const execute = "Execute high 10/minute, validate"
	for tool, want := range map[string]string{
		"list_sandboxes": "Read low allow", "terminate_sandbox": "Write medium 30/minute", "push_file_to_sandbox": "Write medium hide",
		"sandbox_session": execute, "sandbox_install": execute, "stop_sandbox": execute, "launch_sandbox": execute,
	} {
		if got[tool] != want {
			t.Errorf("%s: got %q, want %q", tool, got[tool], want)
		}
	}
}

func TestKnownDataCoversOnlyWhatWasReviewed(t *testing.T) {
	tools := catalogue(t, "mcp-docker-code-interpreter")
	if report := Rate(tools[1:]); report.Preset != "" || report.Tools[0].Known {
		t.Errorf("two common names were taken for a known server: %+v", report)
	}
	tools[2] = parse(t, `{"name":"stop_sandbox","inputSchema":{"properties":{"action":{"enum":["wipe"]}}}}`)
	if got := Rate(tools).Tools[2]; got.Known || got.Category != Destructive {
		t.Errorf("a new argument went unseen: %+v", got)
	}
}

func TestRepeatedNameGetsTheStricterRating(t *testing.T) {
	mild, harsh := parse(t, `{"name":"get"}`), parse(t, `{"name":"get","description":"Erases it."}`)
	for _, tools := range [][]rawjson.Value{{mild, harsh}, {harsh, mild}} {
		if got := Rate(tools).Tools; len(got) != 1 || !got[0].Hide {
			t.Errorf("got %+v", got)
		}
	}
}
