package plugins_test

// Stand-ins for the three sandbox servers. They list the tools of
// testdata/catalogues, answer in the real servers' shapes, and keep their
// quirks. Like the real ones, they let any caller do anything.

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// standInVariable makes the test binary a stdio server. It holds the preset's name.
const standInVariable = "TOOLGATE_TEST_STAND_IN"

var standIns = map[string]struct {
	catalogue string
	start     func(dir string) standInTools
}{
	"multilang-sandbox":  {"mcp-multilang-sandbox.json", startMultilang},
	"docker-interpreter": {"mcp-docker-code-interpreter.json", startInterpreter},
	"modal-sandbox":      {"mcp4modal_sandbox.json", startModal},
}

type (
	standInObject = map[string]any
	// standInTools answers a call with a tool result.
	standInTools func(tool string, args standInArguments) standInObject
)

// standInArguments is the arguments of all the tools.
type standInArguments struct {
	Action, Name, Language, Session, Operation, Path, Content, Code string
	TTL                                                             float64
	Packages, Command                                               []string

	SandboxID      string      `json:"sandbox_id"`
	SandboxPath    string      `json:"sandbox_path"`
	PipPackages    []string    `json:"pip_packages"`
	TimeoutSeconds int         `json:"timeout_seconds"`
	GPUType        string      `json:"gpu_type"`
	GPUCount       json.Number `json:"gpu_count"` // takes "8" too
}

func init() {
	if preset := os.Getenv(standInVariable); preset != "" {
		serveStandIn(harness.Upstream{Dir: os.Getenv(harness.UpstreamVariable)}, preset)
		os.Exit(0)
	}
}

// preparePreset puts a stand-in behind its unedited preset. Its calls are recorded in g.upstream.
func preparePreset(t *testing.T, preset, isolation string) *harness.Gateway {
	t.Helper()
	recorder := harness.Upstream{Dir: t.TempDir()}
	recorder.AnswerWith(t, "tools/list", harness.ReadFile(t, harness.Repository, "testdata/catalogues", standIns[preset].catalogue))
	g := harness.Prepare(t, harness.Setup{
		Server:   recorder.OverStdio(t),
		Upstream: fmt.Sprintf("env.%s = %q\nisolation = %q", standInVariable, preset, isolation),
	})
	g.Upstream = recorder
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), "policy.json", "builtin:"+preset, 1)})
	return g
}

func servePreset(t *testing.T, preset, isolation string) (g *harness.Gateway, alice, bob harness.Client) {
	t.Helper()
	g = preparePreset(t, preset, isolation)
	g.Start()
	return g, g.As("alice").Session(), g.As("bob").Session()
}

func serveStandIn(recorder harness.Upstream, preset string) {
	tools := standIns[preset].start(recorder.Dir)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m := recorder.Record(lines.Bytes(), nil)
		var result any
		switch {
		case m.ID == nil:
			continue
		case m.Method == "tools/list":
			catalogue, _ := os.ReadFile(recorder.ResultFile(m.Method)) // preparePreset wrote it
			result = json.RawMessage(catalogue)
		case m.Method == "tools/call":
			result = tools.call(m.Params)
		default:
			recorder.Answer(m, func(line string) { fmt.Println(line) })
			continue
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", m.ID, standInJSON(result))
	}
}

func (tools standInTools) call(params json.RawMessage) standInObject {
	var call struct {
		Name      string
		Arguments standInArguments
	}
	if err := json.Unmarshal(params, &call); err != nil {
		return thrownResult("%v", err)
	}
	return tools(call.Name, call.Arguments)
}

func standInJSON(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// textualResult has its data only as JSON in a text block.
func textualResult(data any) standInObject {
	return standInObject{"content": []any{standInObject{"type": "text", "text": standInJSON(data)}}}
}

// doubledResult has its data in structuredContent too.
func doubledResult(data standInObject) standInObject {
	result := textualResult(data)
	result["structuredContent"] = data
	return result
}

func thrownResult(format string, args ...any) standInObject {
	return standInObject{"isError": true, "content": []any{standInObject{"type": "text", "text": fmt.Sprintf(format, args...)}}}
}

// startInterpreter has one container, which no argument names.
func startInterpreter(string) standInTools {
	container := ""
	return func(tool string, args standInArguments) standInObject {
		switch {
		case tool == "initialize_sandbox":
			container = cmp.Or(container, rand.Text())
			return textualResult(standInObject{"status": "success", "container_id": container})
		case tool == "stop_sandbox":
			container = ""
			return textualResult(standInObject{"status": "success", "message": "Sandbox stopped."})
		case container == "":
			return textualResult(standInObject{"status": "error", "error_type": "StateError", "message": "Sandbox not initialized."})
		}
		// The code goes to stdout, and its last line is glued to the reply.
		fmt.Print("Executing code:\n", args.Code)
		return textualResult(standInObject{"status": "success", "exit_code": 0, "output": "ran in " + container})
	}
}
