package endurance_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	// memoryCap is less than ten times response_size, so a gateway that keeps such a reply dies.
	memoryCap = 512 << 20
	// hugeVariable makes the test binary a stdio server whose tool "huge" has a huge reply.
	hugeVariable = "TOOLGATE_TEST_HUGE"
)

func init() {
	dir := os.Getenv(hugeVariable)
	if dir == "" {
		return
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if m := (harness.Upstream{Dir: dir}).Record(lines.Bytes(), nil); asksForHuge(m) {
			writeHuge(os.Stdout, m)
		} else if m.ID != nil {
			harness.Upstream{Dir: dir}.Answer(m, func(line string) { fmt.Println(line) })
		}
	}
	os.Exit(0)
}

func asksForHuge(m harness.Message) bool { return bytes.Contains(m.Params, []byte(`"huge"`)) }

// padded reads as the text with so many MiB between its two parts.
func padded(opening string, mebibytes int, closing string) io.Reader {
	parts, padding := []io.Reader{strings.NewReader(opening)}, bytes.Repeat([]byte("x"), 1<<20)
	for range mebibytes {
		parts = append(parts, bytes.NewReader(padding))
	}
	return io.MultiReader(append(parts, strings.NewReader(closing))...)
}

func writeHuge(w io.Writer, m harness.Message) {
	opening := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"`, m.ID)
	_, _ = io.Copy(w, padded(opening, 10*64, "\"}]}}\n")) // the gateway may hang up
}

func hugeOverHTTP(t *testing.T, contentType, prefix string) string {
	recorder := harness.Upstream{Dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m harness.Message
		body, _ := io.ReadAll(r.Body) // a cut body gets no answer
		if json.Unmarshal(body, &m) == nil && asksForHuge(m) {
			w.Header().Set("Content-Type", contentType)
			fmt.Fprint(w, prefix)
			writeHuge(w, m)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		recorder.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("url = %q", server.URL)
}

// underCap tries a bound on a gateway whose memory is capped. It must then still serve, and never have held more than peakMiB.
func underCap(t *testing.T, s harness.Setup, peakMiB int, try func(g *harness.Gateway, alice harness.Client)) {
	prlimit := harness.Need(t, "prlimit")
	if harness.DetectsRaces() {
		t.Skip("the race detector's own memory is past the cap")
	}
	g := harness.Serve(t, s)
	pid, alice := strconv.Itoa(g.Process.Process.Pid), g.As("alice")
	g.RunProgram(prlimit, "--pid", pid, fmt.Sprint("--data=", memoryCap)).Exits(0)
	try(g, alice)
	harness.Eventually(t, "the grant is served again", func() bool { return alice.Call("run", `{}`).OK() })
	g.As("bob").Call("run", `{}`).Allowed()

	peakKiB, err := strconv.Atoi(strings.Fields(harness.LinesWith(harness.ReadFile(t, "/proc", pid, "status"), "VmHWM"))[1])
	assert.Must(t, err)
	t.Logf("peak resident memory: %d MiB", peakKiB>>10)
	if peakKiB>>10 > peakMiB {
		t.Errorf("that is more than %d MiB", peakMiB)
	}
}

func TestEnduranceOfTenTimesRequestSize(t *testing.T) {
	const opening, closing = harness.CallOpening + `{"name":"run","arguments":{"a":"`, `"}}}`
	underCap(t, harness.Setup{}, 128, func(g *harness.Gateway, alice harness.Client) {
		for _, c := range []harness.Client{alice, alice.HTTP1()} {
			for _, length := range []int{len(opening) + 10*8<<20 + len(closing), -1} {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.URL, padded(opening, 10*8, closing))
				assert.Must(t, err)
				request.Header, request.ContentLength = c.Header, int64(length)
				response, err := c.HTTP.Do(request)
				assert.Must(t, err)
				body, err := io.ReadAll(response.Body)
				response.Body.Close()
				harness.Answer{T: t, Err: err, Status: response.StatusCode, Body: string(body)}.HasStatus(http.StatusRequestEntityTooLarge, "request_size")
			}
		}
		g.Forwarded(0)
	})
}

func TestEnduranceOfTenTimesResponseSize(t *testing.T) {
	self, err := os.Executable()
	assert.Must(t, err)
	for name, server := range map[string]string{
		"stdio":  fmt.Sprintf("command = [%q, %q]\nenv.%s = %[2]q", self, t.TempDir(), hugeVariable) + harness.IfConfined(""),
		"JSON":   hugeOverHTTP(t, "application/json", ""),
		"events": hugeOverHTTP(t, "text/event-stream", "data: "),
	} {
		t.Run(name, func(t *testing.T) {
			underCap(t, harness.Setup{Server: server}, 384, func(_ *harness.Gateway, alice harness.Client) {
				for range sized(1, 3) {
					alice.Call("huge", `{}`).Failed("response_size")
				}
			})
		})
	}
}

func TestEnduranceOfTenTimesJSONDepth(t *testing.T) {
	underCap(t, harness.Setup{}, 80, func(g *harness.Gateway, alice harness.Client) {
		for opening, closing := range map[string]string{"[": "]", `{"a":`: "}"} {
			nested := strings.Repeat(opening, 10*128) + "0" + strings.Repeat(closing, 10*128)
			alice.Call("run", `{"a":`+nested+`}`).HasStatus(http.StatusBadRequest, "json_depth")
		}
		g.Forwarded(0)
	})
}

// burst makes calls from 16 workers, and returns how many the named bound refused. The rest must succeed.
func burst(t *testing.T, c harness.Client, calls int, bound string) (refused int) {
	answers := make([]harness.Answer, calls)
	var workers sync.WaitGroup
	for worker := range 16 {
		workers.Go(func() {
			for i := worker; i < calls; i += 16 {
				answers[i] = c.Call("run", `{}`)
			}
		})
	}
	workers.Wait()
	for _, a := range answers {
		if !a.OK() {
			refused++
			assert.Equal(t, "Retry-After", a.HasStatus(http.StatusTooManyRequests, bound).Header.Get("Retry-After"), "1")
		}
	}
	t.Logf("%s refused %d calls of %d", bound, refused, calls)
	return refused
}

func TestEnduranceOfTenTimesRequestsPerSecond(t *testing.T) {
	rate := sized(20, 500) // a busy machine cannot pass the default
	underCap(t, harness.Setup{Tables: fmt.Sprint("[bounds]\nrequests_per_second = ", rate)}, 80, func(g *harness.Gateway, alice harness.Client) {
		refused := burst(t, alice, 10*rate, "requests_per_second")
		if refused == 0 {
			t.Error("no call was refused")
		}
		g.Forwarded(10*rate - refused)
	})
}

func TestEnduranceOfTenTimesInFlight(t *testing.T) {
	const inFlight = 256
	underCap(t, harness.Setup{Tables: "[bounds]\nrequests_per_second = 0"}, 128, func(g *harness.Gateway, alice harness.Client) {
		defer g.Upstream.Release(t)
		var held []func() harness.Answer
		for range inFlight {
			held = append(held, harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold":true}`) }))
		}
		g.Upstream.AwaitCalls(t, inFlight)
		assert.Equal(t, "calls refused", burst(t, alice, 9*inFlight, "in_flight"), 9*inFlight)
		g.Forwarded(inFlight)
		g.Upstream.Release(t)
		for _, finish := range held {
			finish().Allowed()
		}
	})
}
