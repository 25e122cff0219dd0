package upstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// quirks says how a legacy server treats a method: with these members of a reply, or as below.
type quirks map[string]string

const (
	staysSilent = "silence"
	dies        = "death"
	hangs       = "hang" // and reads nothing more
)

// quirkyServer is a legacy server that notes when it starts and what it is sent.
type quirkyServer struct {
	quirks quirks

	mu      sync.Mutex
	starts  []time.Time
	methods []string
}

func (s *quirkyServer) serve(ctx context.Context, in io.Reader, out io.Writer) error {
	s.mu.Lock()
	s.starts = append(s.starts, time.Now())
	s.mu.Unlock()
	for lines := bufio.NewScanner(in); lines.Scan(); {
		m := rawjson.Value(lines.Bytes())
		method := m.Get("method").Text()
		s.mu.Lock()
		s.methods = append(s.methods, method)
		s.mu.Unlock()
		switch quirk := s.quirks[method]; {
		case quirk == dies:
			return errors.New("crash")
		case quirk == hangs:
			<-ctx.Done()
		case quirk == staysSilent || m.Get("id") == nil:
		case quirk == "":
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2024-11-05","capabilities":{}}}`+"\n", m.Get("id"))
		default:
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", m.Get("id"), quirk)
		}
	}
	return nil
}

func (s *quirkyServer) seen() (starts []time.Time, methods string) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.starts), strings.Join(s.methods, " ")
}

func routeToQuirky(t *testing.T, q quirks) (*Route, *quirkyServer) {
	s := &quirkyServer{quirks: q}
	pool := NewPool("test", map[string]Builtin{"quirky": s.serve}, slog.New(slog.DiscardHandler))
	pool.Configure(&config.Config{Upstreams: map[string]*config.Upstream{"u": {
		Name: "u", Builtin: "quirky", Isolation: config.IsolateGrant,
		Timeout: time.Hour, StartTimeout: 30 * time.Second, IdleTimeout: 15 * time.Minute,
	}}, Bounds: config.Bounds{Processes: 4, ResponseSize: 1 << 20, JSONDepth: 16}}, nil)
	t.Cleanup(pool.Close)
	return &Route{Pool: pool, Upstream: "u", Grant: "g"}, s
}

func TestProbeFindsLegacyServersAndIsNotRepeated(t *testing.T) {
	for quirk, within := range map[string]time.Duration{
		`"error":{"code":-32601,"message":"no"}`: 0,
		`"error":{"code":-32602,"message":"no"}`: 0,
		`"error":{"code":0,"message":"no"}`:      0,
		`"result":{}`:                            0,
		dies:                                     0,
		staysSilent:                              probeTimeout,
		hangs:                                    30 * time.Second,
	} {
		t.Run(quirk, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				route, s := routeToQuirky(t, quirks{wire.Discover: quirk})
				for range 2 {
					began := time.Now()
					if _, err := route.Info(t.Context()); err != nil || time.Since(began) > within {
						t.Fatalf("after %s: %v", time.Since(began), err)
					}
					time.Sleep(time.Hour) // it idles out
				}
				const handshake = " initialize notifications/initialized"
				if _, methods := s.seen(); methods != wire.Discover+handshake+handshake {
					t.Errorf("the server got %s", methods)
				}
			})
		})
	}
}

func TestCrashLoopBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route, s := routeToQuirky(t, quirks{"crash": dies})
		for range 400 {
			if _, err := route.Do(t.Context(), "crash", nil, nil); err == nil {
				t.Fatal("a call to a server that died succeeded")
			}
			time.Sleep(250 * time.Millisecond)
		}
		starts, _ := s.seen()
		var waits []time.Duration
		for i := range starts[1:] {
			waits = append(waits, starts[i+1].Sub(starts[i]))
		}
		if got, want := fmt.Sprint(waits), "[250ms 500ms 1s 2s 4s 8s 16s 30s 30s]"; got != want {
			t.Errorf("the waits were %s, want %s", got, want)
		}
	})
}

func TestIdleTimeCountsFromTheEndOfTheLastCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route, _ := routeToQuirky(t, quirks{"slow": staysSilent})
		ctx, cancel := context.WithTimeout(t.Context(), 40*time.Minute)
		defer cancel()
		if _, err := route.Do(ctx, "slow", nil, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a call that outlasts idle_timeout ended with %v", err)
		}
		time.Sleep(15*time.Minute - time.Second)
		before := route.Pool.Health()["u"].Connections
		time.Sleep(2 * time.Second)
		if after := route.Pool.Health()["u"].Connections; before != 1 || after != 0 {
			t.Errorf("%d connections just before idle_timeout, and %d just after", before, after)
		}
	})
}
