package protocol_test

// Real clients against real servers, in every pairing of eras. .ci/peers installs them.
//
// A client reads a list of matrixTarget from $PLAN, visits them all at once and
// prints a list of matrixVisit. It gives the same answer to every question of a kind.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	matrixModern = "2026-07-28"
	matrixHidden = "test_image_content"
	matrixDenied = "test_audio_content"
	matrixPolicy = `{"version": "1", "default": "allow", "hide": ["` + matrixHidden + `"], "tools": {
		"` + matrixDenied + `": {"require": [{"conditions": [{"path": "args.volume", "op": "eq", "value": "low"}], "on_deny": "Too loud."}]}}}`
)

type matrixClient struct {
	name, revision string
	command        []string
}

type matrixServer struct {
	name, revision string
	protocol       string // the upstream's key
	command        []string
	questions      []matrixCall
}

type matrixTarget struct {
	URL   string       `json:"url"`
	Token string       `json:"token"`
	Calls []matrixCall `json:"calls"`
}

type matrixCall struct {
	Name      string         `json:"name"`
	Arguments map[string]any `json:"arguments"`
	Progress  bool           `json:"progress"`

	text, denial string // expected
}

type matrixVisit struct {
	Error, Revision string
	Tools           []string
	Outcomes        []matrixOutcome
}

type matrixOutcome struct {
	Error    string
	Progress []float64
	Result   struct {
		IsError bool
		Content []struct{ Text string }
		Meta    struct {
			Decision harness.Decision `json:"toolgate/decision"`
		} `json:"_meta"`
	}
}

func TestMatrixOfRealPeers(t *testing.T) {
	t.Parallel()
	clients, servers := matrixPeers(t)
	g := serveMatrix(t, servers)
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			visits := c.visit(t, g, servers)
			for i, s := range servers {
				t.Run(s.name, func(t *testing.T) { visits[i].check(t, c.revision, s.calls()) })
			}
		})
	}
	for _, s := range servers {
		t.Run("received by "+s.name, func(t *testing.T) { s.checkReceived(t, g.Read(s.name+".received")) })
	}
}

func matrixPeers(t *testing.T) ([]matrixClient, []matrixServer) {
	root, err := filepath.Abs(harness.Repository + "/testdata/peers")
	assert.Must(t, err)
	installed := func(name string) string { return harness.Need(t, root+"/.installed/"+name) }
	script := func(name string) string {
		_, err := os.Stat(root + "/" + name) // tells the test cache that results depend on it
		assert.Must(t, err)
		return root + "/" + name
	}
	node, python, goClient := harness.Need(t, "node"), installed("python/bin/python"), installed("client")
	nodeClient, fastMCP := script("node/matrix-client.js"), []string{python, script("python/server.py")}

	clients := []matrixClient{{"typescript-v1-legacy", harness.LegacyRevision, []string{node, nodeClient, "v1", "legacy"}}}
	for _, era := range []struct{ name, revision string }{{"legacy", harness.LegacyRevision}, {"modern", matrixModern}} {
		clients = append(clients,
			matrixClient{"typescript-v2-" + era.name, era.revision, []string{node, nodeClient, "v2", era.name}},
			matrixClient{"python-" + era.name, era.revision, []string{python, script("python/client.py"), era.name}},
			matrixClient{"go-sdk-" + era.name, era.revision, []string{goClient, "go-sdk", era.name}},
			matrixClient{"mcp-go-" + era.name, era.revision, []string{goClient, "mcp-go", era.name}})
	}
	own := matrixQuestions("elicit", "sample", "roots")
	return clients, []matrixServer{
		{"typescript-v1", harness.LegacyRevision, "auto", []string{node, script("node/matrix-server-v1.js")}, own},
		{"typescript-v2", matrixModern, "auto", []string{node, script("node/matrix-server-v2.js")}, own},
		{"fastmcp-legacy", harness.LegacyRevision, harness.LegacyRevision, fastMCP, own},
		{"fastmcp-modern", matrixModern, "auto", fastMCP, own},
		{"everything-legacy", harness.LegacyRevision, "auto", []string{installed("everything-legacy")}, []matrixCall{
			{Name: "test_elicitation", Arguments: map[string]any{"message": "Who are you?"}, text: "elicited-name"},
			{Name: "test_sampling", Arguments: map[string]any{"prompt": "Say something."}, text: "sampled-text"},
		}},
		{"everything-modern", matrixModern, "auto", []string{installed("everything-modern")}, matrixQuestions(
			"test_input_required_result_elicitation", "test_input_required_result_sampling", "test_input_required_result_list_roots")},
	}
}

// matrixQuestions are calls of tools that echo what the client answered.
func matrixQuestions(elicit, sample, roots string) []matrixCall {
	none := map[string]any{}
	return []matrixCall{
		{Name: elicit, Arguments: none, text: "elicited-name"},
		{Name: sample, Arguments: none, text: "sampled-text"},
		{Name: roots, Arguments: none, text: "file:///listed-root"},
	}
}

func (s matrixServer) calls() []matrixCall {
	none := map[string]any{}
	return append([]matrixCall{
		{Name: "test_simple_text", Arguments: none, text: "simple text response"},
		{Name: matrixDenied, Arguments: map[string]any{"volume": "high"}, text: "Too loud.", denial: "argument_denied"},
		{Name: "test_tool_with_progress", Arguments: none, Progress: true},
	}, s.questions...)
}

// serveMatrix gives each server a grant of its name, and copies its input to NAME.received.
func serveMatrix(t *testing.T, servers []matrixServer) *harness.Gateway {
	var tables strings.Builder
	received := harness.Files{}
	for _, s := range servers {
		received[s.name+".received"] = ""
		command, err := json.Marshal(append([]string{harness.Need(t, "sh"), "-c", `tee -a "$0" | "$@"`, s.name + ".received"}, s.command...))
		assert.Must(t, err)
		fmt.Fprintf(&tables, "[upstreams.%[1]s]\ncommand = %[2]s\nprotocol = %[3]q\npolicy = \"policy.json\"%[4]s\n[grants.%[1]s]\nupstream = %[1]q\n",
			s.name, command, s.protocol, harness.IfConfined(fmt.Sprintf("write = [%q]", s.name+".received")))
	}
	return harness.Serve(t, harness.Setup{Policy: matrixPolicy, Tables: tables.String(), Files: received})
}

func (c matrixClient) visit(t *testing.T, g *harness.Gateway, servers []matrixServer) (visits []matrixVisit) {
	var targets []matrixTarget
	for _, s := range servers {
		targets = append(targets, matrixTarget{g.URL + "/mcp", strings.TrimSpace(g.Read("data/" + s.name + ".token")), s.calls()})
	}
	plan, err := json.Marshal(targets)
	assert.Must(t, err)
	authority := g.Path("data/ca.pem")
	runner := harness.Gateway{T: t, Dir: g.Dir, Env: []string{"PLAN=" + string(plan), "NODE_EXTRA_CA_CERTS=" + authority, "SSL_CERT_FILE=" + authority}}
	runner.RunProgram(c.command[0], c.command[1:]...).Decode(&visits)
	return visits
}

func (v matrixVisit) check(t *testing.T, revision string, calls []matrixCall) {
	if v.Error != "" {
		t.Fatal(v.Error)
	}
	assert.Equal(t, "the client's revision", v.Revision, revision)
	assert.Equal(t, "the hidden tool is listed", slices.Contains(v.Tools, matrixHidden), false)
	for i, call := range calls {
		assert.Equal(t, call.Name+" is listed", slices.Contains(v.Tools, call.Name), true)
		v.Outcomes[i].check(t, call)
	}
}

func (o matrixOutcome) check(t *testing.T, call matrixCall) {
	if o.Error != "" || o.Result.IsError != (call.denial != "") {
		t.Errorf("%s: %+v", call.Name, o)
		return
	}
	assert.Equal(t, "the denial of "+call.Name, o.Result.Meta.Decision.Code, call.denial)
	assert.Contains(t, fmt.Sprint(o.Result.Content), call.text)
	if call.Progress {
		assert.Equal(t, "progress", fmt.Sprint(o.Progress), "[0 50 100]")
	}
}

// checkReceived asserts that each call came in the server's revision, and that the denied one never did.
func (s matrixServer) checkReceived(t *testing.T, received string) {
	var handshake string
	spoken := map[string]bool{}
	for line := range strings.Lines(received) {
		var m struct {
			Method string
			Params struct {
				ProtocolVersion string
				Meta            struct {
					Revision string `json:"io.modelcontextprotocol/protocolVersion"`
				} `json:"_meta"`
			}
		}
		assert.Must(t, json.Unmarshal([]byte(line), &m))
		switch m.Method {
		case "initialize":
			handshake = m.Params.ProtocolVersion
		case "tools/call":
			spoken[cmp.Or(m.Params.Meta.Revision, handshake)] = true
		}
	}
	assert.Equal(t, "the revisions of calls", fmt.Sprint(spoken), fmt.Sprint(map[string]bool{s.revision: true}))
	assert.Lacks(t, received, matrixDenied)
}
