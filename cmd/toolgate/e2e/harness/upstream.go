package harness

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

// UpstreamVariable makes the test binary a stdio server that records in the named folder.
const UpstreamVariable = "TOOLGATE_TEST_UPSTREAM"

// Upstream is a legacy MCP server that records every message. Its state is a
// folder, so it is the same in any process. It has the tools run, other and
// secret, but answers any name, echoing the arguments unless they are a script.
type Upstream struct{ Dir string }

// Script is the arguments that steer one call.
type Script struct {
	Hold     bool              // answer only after release
	Exit     bool              // crash instead of answering; stdio only
	Send     []json.RawMessage // messages to send first
	Progress int               // report this progress last
	Size     int               // answer with this many bytes of text
	Getenv   string            // answer with this environment variable
	Result   json.RawMessage   // answer with this result
}

// Received is a message as the upstream got it.
type Received struct {
	Raw     string
	Process int
	Header  http.Header // HTTP only
	Message `json:"-"`
}

func (r Received) String() string { return r.Raw }

// OverStdio returns the keys of an [upstreams.NAME] table. The folder is an argument too, which makes it writable.
func (u Upstream) OverStdio(t testing.TB) string {
	self, err := os.Executable()
	assert.Must(t, err)
	return fmt.Sprintf("command = [%q, %q]\nenv.%s = %[2]q\nenv.GORACE = \"atexit_sleep_ms=0\"", self, u.Dir, UpstreamVariable) + IfConfined("")
}

// Confines reports whether this system can confine a server. Where it cannot, the tests of other things do without.
var Confines = sync.OnceValue(func() bool {
	if os.Getenv("CI") == "true" {
		return true
	}
	program, _ := Binary() // each test reports that error
	out, _ := exec.Command(program, "scan", "--", "true").CombinedOutput()
	return !bytes.Contains(out, []byte("cannot be confined"))
})

// IfConfined is more keys for a stdio upstream: those given, or else the one that it cannot start without.
func IfConfined(keys string) string {
	if Confines() {
		return "\n" + keys
	}
	return "\nconfine = false"
}

// CommandFlags is the arguments that give init or scan this upstream.
func (u Upstream) CommandFlags(t testing.TB) []string {
	self, err := os.Executable()
	assert.Must(t, err)
	flags := []string{"--env", UpstreamVariable + "=" + u.Dir, "--env", "GORACE=atexit_sleep_ms=0", "--", self, u.Dir}
	if Confines() {
		return flags
	}
	return append([]string{"--no-confine"}, flags...)
}

func NeedConfinement(t *testing.T) {
	t.Helper()
	if !Confines() {
		t.Skip("this system cannot confine a server")
	}
}

// OverHTTP starts a server and returns the keys of an [upstreams.NAME] table.
func (u Upstream) OverHTTP(t testing.TB) string {
	server := httptest.NewServer(u)
	t.Cleanup(server.Close)
	return fmt.Sprintf("url = %q", server.URL+"/mcp")
}

// AnswerWith fixes the result of a method other than tools/call.
func (u Upstream) AnswerWith(t testing.TB, method, result string) {
	assert.Must(t, os.WriteFile(u.ResultFile(method), []byte(result), 0o600))
}

func (u Upstream) ResultFile(method string) string {
	return filepath.Join(u.Dir, strings.ReplaceAll(method, "/", "-")+".json")
}

// Release ends every hold, now and later.
func (u Upstream) Release(t testing.TB) {
	assert.Must(t, os.WriteFile(filepath.Join(u.Dir, "released"), nil, 0o600))
}

// Messages is everything received so far.
func (u Upstream) Messages() (all []Received) {
	data, _ := os.ReadFile(filepath.Join(u.Dir, "received")) // absent before the first
	for line := range bytes.Lines(data) {
		var r Received
		if json.Unmarshal(line, &r) == nil { // the last may be half written
			_ = json.Unmarshal([]byte(r.Raw), &r.Message) // Raw stands even if it is not JSON
			all = append(all, r)
		}
	}
	return all
}

func (u Upstream) Calls() (calls []Received) {
	for _, r := range u.Messages() {
		if r.Method == "tools/call" {
			calls = append(calls, r)
		}
	}
	return calls
}

func (u Upstream) AwaitCalls(t testing.TB, n int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("the upstream has %d calls", n), func() bool { return len(u.Calls()) >= n })
}

func (u Upstream) Record(raw []byte, header http.Header) (m Message) {
	file, err := os.OpenFile(filepath.Join(u.Dir, "received"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		err = json.NewEncoder(file).Encode(Received{Raw: string(raw), Process: os.Getpid(), Header: header})
	}
	if err != nil {
		panic(err)
	}
	_ = json.Unmarshal(raw, &m) // what is not a request gets no answer
	return m
}

func (u Upstream) serveStdio() {
	var writing sync.Mutex
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		if m := u.Record(lines.Bytes(), nil); m.ID != nil && m.Method != "" {
			go u.Answer(m, func(line string) {
				writing.Lock()
				defer writing.Unlock()
				fmt.Println(line)
			})
		}
	}
}

func (u Upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	body, _ := io.ReadAll(r.Body) // a cut body is recorded as it came
	m := u.Record(body, r.Header)
	if m.ID == nil || m.Method == "" {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if m.Method == "initialize" {
		w.Header().Set("Mcp-Session-Id", rand.Text())
	}
	w.Header().Set("Content-Type", "text/event-stream")
	u.Answer(m, func(line string) {
		fmt.Fprintf(w, "data: %s\n\n", line)
		w.(http.Flusher).Flush()
	})
}

func (u Upstream) Answer(m Message, send func(string)) {
	if result := u.result(m, send); result != "" {
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result))
	} else {
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"Method not found"}}`, m.ID))
	}
}

func (u Upstream) result(m Message, send func(string)) string {
	if m.Method == "tools/call" {
		return u.perform(m.Params, send)
	}
	if fixed, err := os.ReadFile(u.ResultFile(m.Method)); err == nil {
		return string(fixed)
	}
	const schema = `"inputSchema":{"type":"object"}`
	return map[string]string{
		"initialize": `{"protocolVersion":"` + LegacyRevision + `","capabilities":{"tools":{"listChanged":true},"resources":{}},"serverInfo":{"name":"recorder","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"run",` + schema + `},{"name":"other",` + schema + `},{"name":"secret",` + schema + `}]}`,
		"ping":       `{}`,
	}[m.Method]
}

func (u Upstream) perform(params json.RawMessage, send func(string)) string {
	var call struct {
		Arguments json.RawMessage
		Meta      struct{ ProgressToken json.RawMessage } `json:"_meta"`
	}
	var s Script
	_ = json.Unmarshal(params, &call)
	_ = json.Unmarshal(call.Arguments, &s) // other arguments are only echoed
	for _, m := range s.Send {
		send(string(m))
	}
	for ; s.Hold; time.Sleep(5 * time.Millisecond) {
		_, err := os.Stat(filepath.Join(u.Dir, "released"))
		s.Hold = err != nil
	}
	if s.Progress > 0 {
		send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`, call.Meta.ProgressToken, s.Progress))
	}
	text := string(call.Arguments)
	switch {
	case s.Exit:
		os.Exit(3)
	case s.Result != nil:
		return string(s.Result)
	case s.Size > 0:
		text = strings.Repeat("x", s.Size)
	case s.Getenv != "":
		text = os.Getenv(s.Getenv)
	}
	quoted, _ := json.Marshal(text)
	return fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, quoted)
}
