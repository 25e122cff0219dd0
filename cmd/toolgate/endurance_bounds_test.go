package main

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
		if m := (upstream{dir}).record(lines.Bytes(), nil); asksForHuge(m) {
			writeHuge(os.Stdout, m)
		} else if m.ID != nil {
			upstream{dir}.answer(m, func(line string) { fmt.Println(line) })
		}
	}
	os.Exit(0)
}

func asksForHuge(m message) bool { return bytes.Contains(m.Params, []byte(`"huge"`)) }

// padded reads as the text with so many MiB between its two parts.
func padded(opening string, mebibytes int, closing string) io.Reader {
	parts, padding := []io.Reader{strings.NewReader(opening)}, bytes.Repeat([]byte("x"), 1<<20)
	for range mebibytes {
		parts = append(parts, bytes.NewReader(padding))
	}
	return io.MultiReader(append(parts, strings.NewReader(closing))...)
}

func writeHuge(w io.Writer, m message) {
	opening := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"`, m.ID)
	_, _ = io.Copy(w, padded(opening, 10*64, "\"}]}}\n")) // the gateway may hang up
}

func hugeOverHTTP(t *testing.T, contentType, prefix string) string {
	recorder := upstream{t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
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
func underCap(t *testing.T, s setup, peakMiB int, try func(g *gateway, alice client)) {
	prlimit := need(t, "prlimit")
	if detectsRaces() {
		t.Skip("the race detector's own memory is past the cap")
	}
	g := serve(t, s)
	pid, alice := strconv.Itoa(g.process.Process.Pid), g.as("alice")
	g.runProgram(prlimit, "--pid", pid, fmt.Sprint("--data=", memoryCap)).exits(0)
	try(g, alice)
	eventually(t, "the grant is served again", func() bool { return alice.call("run", `{}`).ok() })
	g.as("bob").call("run", `{}`).allowed()

	peakKiB, err := strconv.Atoi(strings.Fields(linesWith(readFile(t, "/proc", pid, "status"), "VmHWM"))[1])
	must(t, err)
	t.Logf("peak resident memory: %d MiB", peakKiB>>10)
	if peakKiB>>10 > peakMiB {
		t.Errorf("that is more than %d MiB", peakMiB)
	}
}

func TestEnduranceOfTenTimesRequestSize(t *testing.T) {
	const opening, closing = callOpening + `{"name":"run","arguments":{"a":"`, `"}}}`
	underCap(t, setup{}, 128, func(g *gateway, alice client) {
		for _, c := range []client{alice, alice.http1()} {
			for _, length := range []int{len(opening) + 10*8<<20 + len(closing), -1} {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url, padded(opening, 10*8, closing))
				must(t, err)
				request.Header, request.ContentLength = c.header, int64(length)
				response, err := c.http.Do(request)
				must(t, err)
				body, err := io.ReadAll(response.Body)
				response.Body.Close()
				answer{t: t, err: err, status: response.StatusCode, body: string(body)}.hasStatus(http.StatusRequestEntityTooLarge, "request_size")
			}
		}
		g.forwarded(0)
	})
}

func TestEnduranceOfTenTimesResponseSize(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	for name, server := range map[string]string{
		"stdio":  fmt.Sprintf("command = [%q, %q]\nenv.%s = %[2]q", self, t.TempDir(), hugeVariable) + ifConfined(""),
		"JSON":   hugeOverHTTP(t, "application/json", ""),
		"events": hugeOverHTTP(t, "text/event-stream", "data: "),
	} {
		t.Run(name, func(t *testing.T) {
			underCap(t, setup{server: server}, 384, func(_ *gateway, alice client) {
				for range sized(1, 3) {
					alice.call("huge", `{}`).failed("response_size")
				}
			})
		})
	}
}

func TestEnduranceOfTenTimesJSONDepth(t *testing.T) {
	underCap(t, setup{}, 80, func(g *gateway, alice client) {
		for opening, closing := range map[string]string{"[": "]", `{"a":`: "}"} {
			nested := strings.Repeat(opening, 10*128) + "0" + strings.Repeat(closing, 10*128)
			alice.call("run", `{"a":`+nested+`}`).hasStatus(http.StatusBadRequest, "json_depth")
		}
		g.forwarded(0)
	})
}

// burst makes calls from 16 workers, and returns how many the named bound refused. The rest must succeed.
func burst(t *testing.T, c client, calls int, bound string) (refused int) {
	answers := make([]answer, calls)
	var workers sync.WaitGroup
	for worker := range 16 {
		workers.Go(func() {
			for i := worker; i < calls; i += 16 {
				answers[i] = c.call("run", `{}`)
			}
		})
	}
	workers.Wait()
	for _, a := range answers {
		if !a.ok() {
			refused++
			equal(t, "Retry-After", a.hasStatus(http.StatusTooManyRequests, bound).header.Get("Retry-After"), "1")
		}
	}
	t.Logf("%s refused %d calls of %d", bound, refused, calls)
	return refused
}

func TestEnduranceOfTenTimesRequestsPerSecond(t *testing.T) {
	rate := sized(20, 500) // a busy machine cannot pass the default
	underCap(t, setup{tables: fmt.Sprint("[bounds]\nrequests_per_second = ", rate)}, 80, func(g *gateway, alice client) {
		refused := burst(t, alice, 10*rate, "requests_per_second")
		if refused == 0 {
			t.Error("no call was refused")
		}
		g.forwarded(10*rate - refused)
	})
}

func TestEnduranceOfTenTimesInFlight(t *testing.T) {
	const inFlight = 256
	underCap(t, setup{tables: "[bounds]\nrequests_per_second = 0"}, 128, func(g *gateway, alice client) {
		defer g.upstream.release(t)
		var held []func() answer
		for range inFlight {
			held = append(held, background(t, func() answer { return alice.call("run", `{"hold":true}`) }))
		}
		g.upstream.awaitCalls(t, inFlight)
		equal(t, "calls refused", burst(t, alice, 9*inFlight, "in_flight"), 9*inFlight)
		g.forwarded(inFlight)
		g.upstream.release(t)
		for _, finish := range held {
			finish().allowed()
		}
	})
}
