package endurance_test

import (
	"bufio"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	mebibyte = 1 << 20
	// mostResident is what no grant may take the gateway past, in MiB, with the default bounds.
	mostResident = 400
	// bulkVariable makes the test binary a bulkServer on stdio.
	bulkVariable = "TOOLGATE_TEST_BULK"
)

func init() {
	if os.Getenv(bulkVariable) == "" {
		return
	}
	lines, out := bufio.NewScanner(os.Stdin), bufio.NewWriterSize(os.Stdout, 64<<10)
	for lines.Buffer(nil, 1<<30); lines.Scan(); {
		bulkServer(lines.Bytes(), func(m bulkMessage) {
			m.write(out)
			_ = out.WriteByte('\n') // the gateway may hang up
			_ = out.Flush()
		})
	}
	os.Exit(0)
}

// bulkMessage is text with padding in the middle, which is never in memory.
type bulkMessage struct {
	opening string
	padding int
	closing string
}

var bulkPadding = bytes.Repeat([]byte("x"), 64<<10)

func (m bulkMessage) size() int { return len(m.opening) + m.padding + len(m.closing) }

func (m bulkMessage) reader() io.Reader {
	parts := []io.Reader{strings.NewReader(m.opening)}
	for left := m.padding; left > 0; left -= len(bulkPadding) {
		parts = append(parts, bytes.NewReader(bulkPadding[:min(left, len(bulkPadding))]))
	}
	return io.MultiReader(append(parts, strings.NewReader(m.closing))...)
}

func (m bulkMessage) write(w io.Writer) { _, _ = io.Copy(w, m.reader()) } // the gateway may hang up

var (
	bulkHead  = regexp.MustCompile(`^\{"jsonrpc":"2.0","id":("[^"]*"),"method":"([^"]*)"`)
	bulkOrder = regexp.MustCompile(`"(size|changes|ask|hang)":(\d+)`)
)

// bulkServer is a legacy server that records nothing. A call's first arguments ask for
// a result of a size, for list changes of 1 MiB before it, for a question of a size in
// its place, or for no answer.
func bulkServer(request []byte, send func(bulkMessage)) {
	request = request[:min(len(request), 300)]
	head, order := bulkHead.FindSubmatch(request), map[string]int{}
	if head == nil {
		return
	}
	for _, match := range bulkOrder.FindAllSubmatch(request, -1) {
		order[string(match[1])], _ = strconv.Atoi(string(match[2]))
	}
	reply := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":`, head[1])
	for range order["changes"] {
		send(bulkMessage{`{"jsonrpc":"2.0","method":"notifications/tools/list_changed","params":{"why":"`, mebibyte, `"}}`})
	}
	switch method := string(head[2]); {
	case method == "initialize":
		send(bulkMessage{opening: reply + `{"protocolVersion":"` + harness.LegacyRevision + `","capabilities":{"tools":{"listChanged":true}}}}`})
	case method == "tools/list":
		send(bulkMessage{opening: reply + `{"tools":[{"name":"run","inputSchema":{"type":"object","properties":{"list":{"items":{"type":"string"}}}}}]}}`})
	case order["ask"] > 0:
		send(bulkMessage{`{"jsonrpc":"2.0","id":"q` + string(head[1][1:]) + `,"method":"elicitation/create","params":{"message":"`, order["ask"], `"}}`})
	case order["hang"] == 0:
		send(bulkMessage{reply + `{"content":[{"type":"text","text":"`, order["size"], `"}]}}`})
	}
}

// bulkTransports are the ways in which a reply can reach the gateway.
var bulkTransports = []string{"stdio", "events", "JSON", "chunked JSON", "HTTP2", "shared stdio"}

// serveBulk starts a gateway in front of a bulkServer that has a credential, so that replies are searched.
func serveBulk(t *testing.T, transport string, s harness.Setup) *harness.Gateway {
	self, err := os.Executable()
	assert.Must(t, err)
	s.Upstream = `protocol = "` + harness.LegacyRevision + `"`
	if strings.HasSuffix(transport, "stdio") {
		s.Server = fmt.Sprintf("command = [%q]\nenv = { %s = \"1\", API_KEY = \"key-of-the-bulk-server\", GORACE = \"atexit_sleep_ms=0\" }", self, bulkVariable)
		if transport != "stdio" {
			s.Server += "\nisolation = \"shared\""
		}
		return harness.Serve(t, s)
	}
	server := httptest.NewUnstartedServer(bulkHandler(transport))
	t.Cleanup(server.Close)
	var env []string
	if server.EnableHTTP2 = transport == "HTTP2"; server.EnableHTTP2 {
		if runtime.GOOS != "linux" {
			t.Skip("needs SSL_CERT_FILE")
		}
		server.StartTLS()
		root := filepath.Join(t.TempDir(), "root.pem")
		assert.Must(t, os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		env = []string{"SSL_CERT_FILE=" + root}
	} else {
		server.Start()
	}
	s.Server = fmt.Sprintf("url = %q\nheaders.X-Api-Key = \"key-of-the-bulk-server\"", server.URL)
	g := harness.Prepare(t, s)
	g.Env = env
	g.Start()
	return g
}

func bulkHandler(transport string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		head, _ := io.ReadAll(io.LimitReader(r.Body, 300)) // a cut body gets no answer
		_, _ = io.Copy(io.Discard, r.Body)
		bulkServer(head, func(m bulkMessage) {
			w.Header().Set("Content-Type", "application/json")
			switch transport {
			case "JSON":
				w.Header().Set("Content-Length", strconv.Itoa(m.size()))
			case "events", "HTTP2":
				w.Header().Set("Content-Type", "text/event-stream")
				m.opening, m.closing = "data: "+m.opening, m.closing+"\n\n"
			}
			m.write(w)
		})
	}
}

// bulkCall is a call of run with these members in its arguments, and a long string after them.
func bulkCall(arguments string, padding int) bulkMessage {
	return bulkMessage{harness.CallOpening + `{"name":"run","arguments":{` + arguments + `"padding":"`, padding, `"},"_meta":{"progressToken":1}}}`}
}

func (m bulkMessage) modern() bulkMessage {
	m.closing = strings.Replace(m.closing, `"_meta":{`, fmt.Sprintf(`"_meta":{"%[1]sprotocolVersion":%[2]q,"%[1]sclientCapabilities":{"elicitation":{}},`, harness.EraMeta, harness.EraModern), 1)
	return m
}

func modernCaller(c harness.Client) harness.Client {
	return c.With("Mcp-Protocol-Version", harness.EraModern).With("Mcp-Method", "tools/call").With("Mcp-Name", "run")
}

// narrow keeps Go's HTTP/2 client from reading 4 MiB of each response on the test's behalf.
func narrow(c harness.Client) harness.Client {
	transport := c.HTTP.Transport.(*http.Transport).Clone()
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1}
	return c.Over(transport)
}

// ownConnection is a client that shares no connection with c.
func ownConnection(c harness.Client) harness.Client {
	return c.Over(c.HTTP.Transport.(*http.Transport).Clone())
}

// stream sends a request, and returns once the headers of its answer have come, or nil.
func stream(c harness.Client, method string, body io.Reader, length int) *http.Response {
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL, body)
	assert.Must(c.T, err)
	request.Header, request.ContentLength = c.Header, int64(length)
	response, _ := c.HTTP.Do(request) // the gateway may hang up on a body that it has refused
	return response
}

// unread makes a call, and leaves its answer where it is until the test ends.
func unread(c harness.Client, m bulkMessage) *http.Response {
	return stream(c, http.MethodPost, m.reader(), m.size())
}

// bulk makes a call, and returns its status and the start and size of its answer.
func bulk(c harness.Client, m bulkMessage) (status int, start string, size int) {
	return drainBulk(unread(c, m)) //nolint:bodyclose // drainBulk closes it
}

func drainBulk(response *http.Response) (status int, start string, size int) {
	if response == nil {
		return 0, "", 0
	}
	defer response.Body.Close()
	head, _ := io.ReadAll(io.LimitReader(response.Body, 1000)) // the size shows a cut body
	rest, _ := io.Copy(io.Discard, response.Body)
	return response.StatusCode, string(head), len(head) + int(rest)
}

func getsBulk(c harness.Client, m bulkMessage, size int) {
	if status, start, got := bulk(c, m); status != http.StatusOK || got < size || !strings.Contains(start, `"content"`) {
		c.T.Errorf("want a result of %d bytes, got HTTP %d with %d: %.400s", size, status, got, start)
	}
}

func resultOf(size int) bulkMessage { return bulkCall(fmt.Sprintf(`"size":%d,`, size), 0) }

// atOnce runs n copies of work, and returns when they have ended.
func atOnce(n int, work func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(work)
	}
	all.Wait()
}

// measuresMemory skips a test whose figures would mean nothing here.
func measuresMemory(t *testing.T) {
	if runtime.GOOS != "linux" || harness.DetectsRaces() {
		t.Skip("needs /proc, and no race detector with memory of its own")
	}
}

// measuresMemoryAtLength marks the scenarios that are too slow for every run.
func measuresMemoryAtLength(t *testing.T) {
	if !*fullSize {
		t.Skip("slow; .ci/release runs it, with -long")
	}
	measuresMemory(t)
}

func peakResident(g *harness.Gateway) (mebibytes int) {
	status := harness.ReadFile(g.T, "/proc", strconv.Itoa(g.Process.Process.Pid), "status")
	kibibytes, err := strconv.Atoi(strings.Fields(harness.LinesWith(status, "VmHWM"))[1])
	assert.Must(g.T, err)
	g.T.Logf("peak resident memory: %d MiB", kibibytes>>10)
	return kibibytes >> 10
}

// withstood asserts that the gateway stayed within its memory, and serves bob's large
// call and alice's small one. It then ends the gateway, whatever alice has left running.
func withstood(g *harness.Gateway) {
	g.T.Helper()
	getsBulk(g.As("bob"), bulkCall(`"size":4194304,`, 4*mebibyte), 4*mebibyte)
	g.As("alice").Request("tools/list", `{}`).Allowed()
	if peakResident(g) > mostResident {
		g.T.Errorf("that is more than %d MiB", mostResident)
	}
	g.Kill()
}

// stalled never yields a byte. It reports when it is first asked for one.
type stalled struct {
	t       testing.TB
	reached func()
}

func (s stalled) Read([]byte) (int, error) {
	s.reached()
	<-s.t.Context().Done()
	return 0, io.ErrUnexpectedEOF
}

// stall sends so much of a longer body, and returns when that is gone or has been refused.
func stall(c harness.Client, method string, sent, declared int, outcomes *tally) {
	settled := make(chan struct{})
	settle := sync.OnceFunc(func() { close(settled) })
	body := io.MultiReader(bulkMessage{opening: harness.CallOpening + `{"a":"`, padding: sent}.reader(), stalled{c.T, settle})
	go func() {
		defer settle()
		if response := stream(c, method, body, declared); response != nil { //nolint:bodyclose // the test's end closes it
			outcomes.add(strconv.Itoa(response.StatusCode))
		}
	}()
	select {
	case <-settled:
	case <-time.After(5 * time.Second): // the gateway takes no more of it
	}
}

func TestEnduranceOfStalledBodies(t *testing.T) {
	measuresMemoryAtLength(t)
	for name, declared := range map[string]int{"declared": 8 * mebibyte, "undeclared": -1} {
		for _, protocol := range []string{"HTTP1", "HTTP2"} {
			t.Run(name+" over "+protocol, func(t *testing.T) {
				g, outcomes := serveBulk(t, "stdio", harness.Setup{}), newTally()
				alice := g.As("alice")
				if protocol == "HTTP1" {
					alice = alice.HTTP1()
				}
				atOnce(200, func() { stall(ownConnection(alice), http.MethodPost, 8_000_000, declared, outcomes) })
				harness.Eventually(t, "requests are refused", func() bool { return outcomes.reached(1, "429") })
				t.Log(outcomes)
				withstood(g)
			})
		}
	}
}

func TestEnduranceOfBodiesThatNobodyReads(t *testing.T) {
	measuresMemoryAtLength(t)
	g, outcomes := serveBulk(t, "stdio", harness.Setup{Tables: "[bounds]\nrequests_per_second = 0"}), newTally()
	alice := g.As("alice")
	atOnce(250, func() { stall(ownConnection(alice.Session()), http.MethodGet, mebibyte-1000, -1, outcomes) })
	atOnce(1000, func() {
		stall(narrow(alice).With("Content-Type", "text/plain"), http.MethodPost, mebibyte-1000, -1, outcomes)
	})
	t.Log(outcomes)
	withstood(g)
}

func TestEnduranceOfUnreadResults(t *testing.T) {
	measuresMemory(t)
	for _, transport := range bulkTransports[:sized(2, len(bulkTransports))] {
		t.Run(transport, func(t *testing.T) {
			g := serveBulk(t, transport, harness.Setup{})
			alice := narrow(g.As("alice").With("Accept", "application/json"))
			atOnce(sized(50, 100), func() { unread(alice, resultOf(10*mebibyte)) }) //nolint:bodyclose // the point
			withstood(g)
		})
	}
}

func TestEnduranceOfUnreadSmallAnswers(t *testing.T) {
	measuresMemoryAtLength(t)
	g := serveBulk(t, "stdio", harness.Setup{})
	alice := g.As("alice")
	atOnce(100, func() {
		own := narrow(alice)
		for range 500 {
			unread(own, bulkMessage{opening: `{"jsonrpc":"2.0","id":1,"method":"ping"}`}) //nolint:bodyclose // the point
		}
	})
	harness.Eventually(t, "alice is within her rate", func() bool { return alice.Request("ping", `{}`).OK() })
	withstood(g)
}

func TestEnduranceOfUnreadNotifications(t *testing.T) {
	measuresMemoryAtLength(t)
	g := serveBulk(t, "stdio", harness.Setup{Tables: "[bounds]\nrequests_per_second = 0"})
	alice := g.As("alice")
	atOnce(254, func() { stream(narrow(alice.Session()), http.MethodGet, nil, 0) }) //nolint:bodyclose // the point
	getsBulk(alice, bulkCall(`"changes":10,`, 0), 0)
	withstood(g)
}

func TestEnduranceOfCallsThatWait(t *testing.T) {
	measuresMemoryAtLength(t)
	const approval = `{"version": "1", "default": "deny", "tools": {"run": {"approve_if": [{"conditions": [{"path": "args.risky", "op": "eq", "value": 1}]}]}}}`
	spaced := bulkCall(`"risky":1,`, mebibyte-1000)
	spaced.closing += strings.Repeat(" ", 7*mebibyte)
	for name, scenario := range map[string]struct {
		policy string
		call   bulkMessage
	}{
		"parked":                     {harness.AllowAll, bulkCall(`"ask":1,`, 8_000_000)},
		"parked with large question": {harness.AllowAll, bulkCall(`"ask":10485760,`, 0)},
		"held for approval":          {approval, spaced},
		"unanswered":                 {harness.AllowAll, bulkCall(`"hang":1,`, 8_000_000)},
	} {
		t.Run(name, func(t *testing.T) {
			g := serveBulk(t, "stdio", harness.Setup{Policy: scenario.policy, Tables: "[bounds]\nrequests_per_second = 0"})
			alice, outcomes := modernCaller(g.As("alice")), newTally()
			for range 5 {
				atOnce(50, func() {
					if response := unread(alice, scenario.call.modern()); response != nil { //nolint:bodyclose // the test's end closes it
						outcomes.add(strconv.Itoa(response.StatusCode))
						go drainBulk(response)
					}
				})
			}
			t.Log(outcomes)
			withstood(g)
		})
	}
}

func TestEnduranceOfTheLargestMessages(t *testing.T) {
	measuresMemoryAtLength(t)
	const request, reply = 8*mebibyte - 1000, 64*mebibyte - 1000
	for _, transport := range bulkTransports {
		t.Run(transport, func(t *testing.T) {
			g := serveBulk(t, transport, harness.Setup{})
			alice, call := modernCaller(g.As("alice")), bulkCall(fmt.Sprintf(`"size":%d,`, reply), request).modern()
			atOnce(8, func() {
				for range 3 {
					if status, start, size := bulk(alice, call); size < reply && !strings.Contains(start, "bounds.buffered") {
						t.Errorf("got HTTP %d: %.400s", status, start)
					}
				}
			})
			getsBulk(alice, call, reply)
			withstood(g)
		})
	}
}

// A shared process is read on after its grant has no room left, so this is the most that one grant can cause.
func TestEnduranceOfAFullShareAndLargeReplies(t *testing.T) {
	measuresMemoryAtLength(t)
	for _, transport := range []string{"shared stdio", "events"} {
		t.Run(transport, func(t *testing.T) {
			g := serveBulk(t, transport, harness.Setup{})
			alice, large := modernCaller(g.As("alice")), resultOf(63*mebibyte).modern()
			atOnce(8, func() { unread(alice, bulkCall(`"hang":1,`, 8_380_000).modern()) }) //nolint:bodyclose // the point
			getsBulk(alice, large, 63*mebibyte)
			atOnce(10, func() { unread(narrow(alice.With("Accept", "application/json")), large) }) //nolint:bodyclose // likewise
			withstood(g)
		})
	}
}

func TestEnduranceOfCostlyArguments(t *testing.T) {
	measuresMemoryAtLength(t)
	var wide strings.Builder
	for i := int64(0); wide.Len() < 8_000_000; i++ {
		fmt.Fprintf(&wide, `"%s":0,`, strconv.FormatInt(i, 36))
	}
	for name, scenario := range map[string]struct {
		calls     int
		arguments string
	}{
		"a million tiny lists": {16, `"list":[` + strings.Repeat("[],", 2_600_000) + `[]],`},
		"as many as are taken": {200, `"list":[` + strings.Repeat(`{"a":{}},`, 49_000) + `[]],`},
		"a million names":      {16, `"ask":1,"wide":{` + wide.String() + `"":0},`},
		"a long string":        {16, `"text":"` + strings.Repeat(`line\n`, 1_300_000) + `",`},
	} {
		t.Run(name, func(t *testing.T) {
			g := serveBulk(t, "stdio", harness.Setup{Policy: harness.DenyExcept(`"run": {"validate_arguments": true}`)})
			alice, call, outcomes := modernCaller(g.As("alice")), bulkCall(scenario.arguments, 0).modern(), newTally()
			atOnce(scenario.calls, func() {
				status, _, _ := bulk(alice, call)
				outcomes.add(strconv.Itoa(status))
			})
			if !outcomes.reached(1, "200") {
				t.Errorf("no call was judged: %v", outcomes)
			}
			call.opening = strings.Replace(call.opening, `"arguments"`, `"requestState":"x","arguments"`, 1)
			atOnce(scenario.calls, func() { bulk(alice, call) })
			withstood(g)
		})
	}
}

func TestEnduranceOfTwentyLargeResults(t *testing.T) {
	measuresMemory(t)
	peaks := map[string]int{}
	for _, transport := range bulkTransports {
		t.Run(transport, func(t *testing.T) {
			g := serveBulk(t, transport, harness.Setup{})
			alice := g.As("alice")
			atOnce(20, func() { getsBulk(alice, resultOf(10*mebibyte), 10*mebibyte) })
			if peaks[transport] = peakResident(g); peaks["stdio"] > 0 && peaks[transport] > 2*peaks["stdio"] {
				t.Errorf("that is more than twice the %d MiB over stdio", peaks["stdio"])
			}
		})
	}
}
